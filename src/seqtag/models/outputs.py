"""The named outputs of a network, and what a predictor returns for one sentence. This module imports no torch.

An output has one row per token, unless its name is in `SENTENCE_OUTPUTS`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:  # Tasks use the names below, and `seqtag score` must start without loading the decoders.
    from seqtag.decoders.custom import ScoredMentions
    from seqtag.features.batches import Arrays

SCORES = "scores"
"""The output of the main head, which a decoder turns into spans."""

INTENT_SCORES = "intent_scores"
"""The logits of the intents, shape (sentences, intents)."""

CASING_SCORES = "casing_scores"
"""The logits of lower case, an initial capital and upper case, shape (tokens, 3)."""

SENTENCE_OUTPUTS = frozenset([INTENT_SCORES])
"""The outputs with one row per sentence. A long sentence gets the mean of its windows' rows, weighted by length."""


class SentencePrediction(NamedTuple):
    """The result for one sentence.

    Attributes:
        mentions: The predicted mentions, with their confidences.
        outputs: The outputs of the auxiliary heads, by name: shape (tokens, ...), or one row for a name in
            `SENTENCE_OUTPUTS`. The row of a filtered punctuation mark is zero, and a sentence of only such marks has
            no outputs.
    """

    mentions: ScoredMentions
    outputs: Arrays
