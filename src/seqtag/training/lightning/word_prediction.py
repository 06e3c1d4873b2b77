"""An auxiliary loss: each direction of the first recurrent layer predicts the word that it reads next.

It gives a training signal at every token, whereas only a few tags are not O (Rei 2017).
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from seqtag.core.records import Passage
from seqtag.features.batches import Arrays
from seqtag.nn.dense import Dense

IGNORED_CLASS_ID = -100  # The default `ignore_index` of the loss.
_CLASS_COUNT = 512  # The most frequent words, the sentence boundary, and one class for all other words.
_BOUNDARY_ID = 0
_OTHER_ID = 1
_HIDDEN_DIM = 96


class WordPrediction(nn.Module):
    """The two classifiers of the auxiliary loss. They are not part of the saved model.

    Args:
        layer_dim: The output size of the first recurrent layer, over both directions.
        tokens: The training tokens, whose most frequent words are the classes.
    """

    def __init__(self, layer_dim: int, tokens: Iterable[str]) -> None:
        super().__init__()
        frequent_words = Counter(map(str.lower, tokens)).most_common(_CLASS_COUNT - 2)
        self.class_ids = {word: index for index, (word, _) in enumerate(frequent_words, _OTHER_ID + 1)}
        self.heads = nn.ModuleList(
            nn.Sequential(Dense(layer_dim // 2, _HIDDEN_DIM), nn.Tanh(), Dense(_HIDDEN_DIM, _CLASS_COUNT))
            for _ in range(2)
        )

    def build_targets(self, passages: Sequence[Passage]) -> Arrays:
        """Return `neighbours`, shape (2, token_count): the class of the next word, and that of the previous word.

        Args:
            passages: The batch.
        """
        rows = [
            [self.class_ids.get(word.lower(), _OTHER_ID) for word in words] for passage in passages for words in passage
        ]
        following = [word for row in rows for word in (*row[1:], _BOUNDARY_ID)]
        return {"neighbours": np.array([following, [word for row in rows for word in (_BOUNDARY_ID, *row[:-1])]])}

    def forward(self, states: Tensor, batch: Mapping[str, Tensor]) -> Tensor:
        """Return the summed loss, a scalar.

        Args:
            states: The first recurrent layer's output, shape (at least token_count, layer_dim).
            batch: Holds the result of `build_targets`.
        """
        targets = batch["neighbours"]
        directions = zip(self.heads, states[: targets.shape[1]].chunk(2, dim=1), targets, strict=True)
        losses = [functional.cross_entropy(head(half), words, reduction="sum") for head, half, words in directions]
        return torch.stack(losses).sum()
