"""Converting a token classifier's tag probabilities to mentions and their marginal probabilities."""

import re
from collections.abc import Sequence

import numpy as np

from seqtag.core.records import Mention
from seqtag.core.schemes import OUTSIDE, read_mentions, split_tag
from seqtag.inference.span_predictor import ScoredMentions
from seqtag.kernels.jit import Floats

_ROLE_INDICES = {"B": 0, "I": 1, "M": 1, "E": 2, "L": 2, "S": 3, "U": 3}
_OUTSIDE_TAG = re.compile(r"[Oo0]|\[[A-Z]+\]|</?[a-z]+>")
_PADDING_TAGS = ("X", "PAD")  # Among prefixed tags, these mark the subwords and the padding that training skipped.
_SUFFIXED_TAG = re.compile(r"(.+)[-_]([BIESLUM])")


class TagDecoder:
    """Decodes the tags of any scheme, as `read_mentions` does. Consecutive equal bare labels are one mention.

    Args:
        tags: The classifier's tag set: BIO, IOB1, BIOES, BILOU, BMES or bare labels.
        per_token: Whether each tag is a token's label, as it is written.
    """

    def __init__(self, tags: Sequence[str], *, per_token: bool) -> None:
        if per_token:
            self.pairs = [(OUTSIDE, "") if tag == OUTSIDE else ("S", tag) for tag in tags]
        else:
            self.pairs = _parse_tags(tags)
        self.labels = sorted({label for _, label in self.pairs if label})
        self.role_matrix = np.zeros((len(tags), 4, len(self.labels)))
        for tag_index, (prefix, label) in enumerate(self.pairs):
            if label:
                self.role_matrix[tag_index, _ROLE_INDICES[prefix], self.labels.index(label)] = 1

    @property
    def has_outside_tag(self) -> bool:
        """Whether some tag leaves a token without a label."""
        return (OUTSIDE, "") in self.pairs

    def decode_mentions(self, probabilities: Floats) -> tuple[Mention, ...]:
        """Return the mentions of each token's most probable tag.

        Args:
            probabilities: Shape (token_count, tag_count), for one sentence.
        """
        return read_mentions(self.pairs[index] for index in probabilities.argmax(1).tolist())

    def compute_marginals(self, probabilities: Floats, min_probability: float) -> ScoredMentions:
        """Return the exact probability of each mention, when each token's tag is sampled independently.

        Args:
            probabilities: Shape (token_count, tag_count), for one sentence.
            min_probability: A mention below it is omitted.
        """
        # Each has shape (token_count + 1, label_count). The last row is 0, and ends every mention.
        roles = np.tensordot(probabilities, self.role_matrix, 1)
        begin, inside, end, single = np.concatenate([roles, np.zeros_like(roles[:1])]).transpose(1, 0, 2)
        after_no_mention = 1 - np.roll(begin + inside, 1, axis=0)
        stops = 1 - np.roll(inside + end, -1, axis=0)
        opens = begin + inside * after_no_mention
        closes = end + inside * stops
        single_token = single + end * after_no_mention + opens * stops
        starts, label_ids = np.nonzero(np.maximum(opens, single_token) >= min_probability)
        open_probabilities = opens[starts, label_ids]
        marginals = single_token[starts, label_ids]
        mentions: ScoredMentions = []
        width = 1
        while len(starts):
            mentions += [
                (Mention(start, start + width, self.labels[label_id]), marginal)
                for start, label_id, marginal in zip(
                    starts.tolist(), label_ids.tolist(), marginals.tolist(), strict=True
                )
                if marginal >= min_probability
            ]
            is_open = open_probabilities >= min_probability
            starts = starts[is_open]
            label_ids = label_ids[is_open]
            marginals = open_probabilities[is_open] * closes[starts + width, label_ids]
            open_probabilities = open_probabilities[is_open] * inside[starts + width, label_ids]
            width += 1
        return mentions


def _parse_tags(tags: Sequence[str]) -> list[tuple[str, str]]:
    """Return the prefix and the label of each tag. A bare label has the prefix I."""
    suffixed_tags = [_SUFFIXED_TAG.sub(r"\2-\1", tag) if _SUFFIXED_TAG.fullmatch(tag) else tag for tag in tags]
    for candidates in (tags, suffixed_tags):
        pairs = [split_tag(tag[:1].upper() + tag[1:]) for tag in candidates]
        # A label such as E_MAIL does not show that the tags have prefixes.
        if any(pair and pair[0] in "BI" for pair in pairs):
            return [
                (OUTSIDE, "") if _OUTSIDE_TAG.fullmatch(tag) or tag in _PADDING_TAGS else pair or ("I", tag)
                for tag, pair in zip(tags, pairs, strict=True)
            ]
    return [(OUTSIDE, "") if _OUTSIDE_TAG.fullmatch(tag) else ("I", tag) for tag in tags]
