"""Random annotation errors of four kinds, for the benchmark of `seqtag audit`."""

import random
from dataclasses import replace

from seqtag.core.records import Mention, sort_mentions

KINDS = ("missing", "spurious", "mistyped", "boundary")


def list_edits(sentence, kind, labels):
    """Return every error of one kind that `sentence` can have, as (removed mention or None, added mention or None)."""
    free = set(range(len(sentence.tokens))).difference(*(range(start, end) for start, end, _ in sentence.mentions))
    if kind == "missing":
        return [(mention, None) for mention in sentence.mentions]
    if kind == "spurious":
        words = [index for index in sorted(free) if sentence.tokens[index].isalpha()]
        return [(None, Mention(index, index + 1, label)) for index in words for label in labels]
    if kind == "mistyped":
        return [(old, old._replace(label=label)) for old in sentence.mentions for label in labels if label != old.label]
    edits = []
    for old in sentence.mentions:
        ranges = [(old.start + 1, old.end), (old.start, old.end - 1)]
        if old.start - 1 in free:
            ranges.append((old.start - 1, old.end))
        if old.end in free:
            ranges.append((old.start, old.end + 1))
        edits += [(old, Mention(start, end, old.label)) for start, end in ranges if start < end]
    return edits


def corrupt_sentences(sentences, kind, count, seed):
    """Return the sentences with one error in `count` of them, and the edit of each of those by its index."""
    generator = random.Random(seed)
    labels = sorted({mention.label for sentence in sentences for mention in sentence.mentions})
    corrupted = list(sentences)
    edits = {}
    for index in generator.sample(range(len(sentences)), len(sentences)):
        if len(edits) < count and (choices := list_edits(sentences[index], kind, labels)):
            removed, added = edits[index] = generator.choice(choices)
            mentions = {*sentences[index].mentions, added} - {removed, None}
            corrupted[index] = replace(sentences[index], mentions=sort_mentions(mentions))
    return corrupted, edits
