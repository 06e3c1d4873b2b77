"""Tagging schemes: encoding mentions as one tag per token, and decoding them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from seqtag.core.errors import SeqtagError
from seqtag.core.records import Mention

OUTSIDE = "O"
UNTYPED = "SPAN"
"""The label of mentions whose tags are bare letters, such as `B I O`."""

_TAG = re.compile(r"([BIESLUM])(?:[-_](.+))?", re.DOTALL)


def split_tag(tag: str) -> tuple[str, str] | None:
    """Return the prefix and the label of a span tag: `("O", "")` for O, and None if it is not a span tag.

    Args:
        tag: A tag such as `B-PER`.
    """
    if tag == OUTSIDE:
        return OUTSIDE, ""
    match = _TAG.fullmatch(tag)
    return (match[1], match[2] or UNTYPED) if match else None


def read_mentions(tags: Iterable[tuple[str, str]]) -> tuple[Mention, ...]:
    """Decode the tags of any scheme into mentions.

    As in conlleval, a tag that cannot continue the open mention starts a new one.

    Args:
        tags: The (prefix, label) pair of each token.
    """
    mentions: list[Mention] = []
    start = 0
    open_label = ""
    position = -1
    for position, (prefix, label) in enumerate(tags):
        if not label and not open_label:
            continue
        if open_label and (label != open_label or prefix in "BSU"):
            mentions.append(Mention(start, position, open_label))
            open_label = ""
        if label and not open_label:
            start = position
            open_label = label
        if prefix in "ELSU":
            mentions.append(Mention(start, position + 1, label))
            open_label = ""
    if open_label:
        mentions.append(Mention(start, position + 1, open_label))
    return tuple(mentions)


@dataclass(frozen=True, slots=True)
class Scheme:
    """The tag prefix for each position in a mention."""

    name: str
    single: str
    first: str
    inside: str
    last: str

    def get_position_tags(self, label: str) -> tuple[str, str, str, str]:
        """Return the tag of a single-token mention, then the first, inner and last tags of a longer mention.

        Args:
            label: The label of the mention.
        """
        return self.single + label, self.first + label, self.inside + label, self.last + label

    def list_tags(self, labels: Iterable[str]) -> list[str]:
        """Return the tag set, with O first.

        Args:
            labels: The mention labels.
        """
        return list(dict.fromkeys([OUTSIDE, *(tag for label in labels for tag in self.get_position_tags(label))]))

    def encode_mentions(self, mentions: Iterable[Mention], length: int) -> list[str]:
        """Encode mentions as one tag per token. A mention that overlaps an earlier one is omitted.

        Args:
            mentions: Mentions in text order.
            length: The number of tokens.
        """
        tags = [OUTSIDE] * length
        previous = (0, "")
        for start, end, label in mentions:
            if start < previous[0]:
                continue
            single, first, inside, last = self.get_position_tags(label)
            if self is IOB1 and previous == (start, label):
                single = first = "B-" + label
            tags[start:end] = [single] if end - start == 1 else [first, *[inside] * (end - start - 2), last]
            previous = (end, label)
        return tags


IOB1 = Scheme("IOB1", "I-", "I-", "I-", "I-")
BIO = Scheme("BIO", "B-", "B-", "I-", "I-")
BIOES = Scheme("BIOES", "S-", "B-", "I-", "E-")
BILOU = Scheme("BILOU", "U-", "B-", "I-", "L-")
BMES = Scheme("BMES", "S-", "B-", "M-", "E-")
PER_TOKEN = Scheme("per-token", "", "", "", "")
"""No prefixes: each tag other than O is a mention of one token."""


def infer_scheme(prefixes: Iterable[str]) -> Scheme:
    """Return the scheme that uses these prefixes. IOB1 has the same prefixes as BIO, and is reported as BIO.

    Args:
        prefixes: The prefix letters that occur in the data.
    """
    prefix_set = set(prefixes)
    if "M" in prefix_set:
        return BMES
    if prefix_set & {"L", "U"}:
        return BILOU
    return BIOES if prefix_set & {"E", "S"} else BIO


def split_tags(tags: Sequence[str]) -> list[tuple[str, str]]:
    """Return the (prefix, label) pair of each tag, or raise a `SeqtagError` if one is not a span tag.

    Args:
        tags: A tag set or a tag sequence.
    """
    pairs = [split_tag(tag) for tag in tags]
    if None in pairs:
        raise SeqtagError(f"{tags[pairs.index(None)]!r} is not a span tag such as O, B-PER or I-PER.")
    return [pair for pair in pairs if pair]
