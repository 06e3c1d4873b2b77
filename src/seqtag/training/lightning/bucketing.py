"""Padding a batch to one of a few shapes, so that its step can be replayed as a CUDA graph.

Padding tokens are unannotated sentences of their own, so they add nothing to the loss or to a gradient.
"""

from collections.abc import Mapping

import torch
from torch import Tensor

from seqtag.models.heads.casing import IGNORED_CASING
from seqtag.models.heads.chain import TagHead
from seqtag.models.heads.intent import UNKNOWN_INTENT_ID
from seqtag.nn.blocks import pack_sequences
from seqtag.nn.dense import round_up_size
from seqtag.structs.chain.loss import UNKNOWN_TAG_ID
from seqtag.training.lightning.word_prediction import IGNORED_CLASS_ID

# The padding value of each tensor with one entry per token, and of each with one per sentence or per distinct word.
_TOKEN_PADDING = {"words": 0, "states": 0, "values": 0, "tags": UNKNOWN_TAG_ID, "casings": IGNORED_CASING}
_TOKEN_COLUMN_PADDING = {"features": 0, "neighbours": IGNORED_CLASS_ID}
_SEGMENT_PADDING = {"word_ids": 0, "shapes": 0, "intents": UNKNOWN_INTENT_ID}
_WORD_ITEM_COUNTS = {"characters": "character_counts", "vector_rows": "vector_counts"}


def pad_to_bucket(batch: Mapping[str, Tensor], head: TagHead) -> dict[str, Tensor]:
    """Return host tensors with the same loss. They include the tags and the packing, which a graph cannot compute.

    Args:
        batch: A collated batch of a word-level, contextual or numeric embedder.
        head: The model's head, which encodes the tags.
    """
    tensors = {name: tensor.cpu() for name, tensor in batch.items()} | {"tags": head.encode_tags(batch)}
    lengths = tensors["lengths"]
    token_count = round_up_size(len(tensors["tags"]), 1)
    segment_count = token_count + 1  # An upper bound on sentences and on distinct words adds no further buckets.
    padded = {"lengths": _pad_counts(lengths, segment_count, token_count)}
    for name, tensor in tensors.items():
        if name in _TOKEN_PADDING:
            padded[name] = _pad_rows(tensor, token_count, _TOKEN_PADDING[name])
        elif name in _TOKEN_COLUMN_PADDING:
            padded[name] = _pad_rows(tensor.T, token_count, _TOKEN_COLUMN_PADDING[name]).T.contiguous()
        elif name in _SEGMENT_PADDING:
            padded[name] = _pad_rows(tensor, segment_count, _SEGMENT_PADDING[name])
        elif name in _WORD_ITEM_COUNTS:
            item_count = max(round_up_size(len(tensor), 1), 2 * token_count)
            padded[name] = _pad_rows(tensor, item_count, 0)
            padded[_WORD_ITEM_COUNTS[name]] = _pad_counts(tensors[_WORD_ITEM_COUNTS[name]], segment_count, item_count)
        elif name == "repeats":
            padded[name] = _pad_rows(tensor, token_count, int(tensor.max()) + 1)

    block = pack_sequences(lengths, tensors["tags"])
    time = round_up_size(block.time + 1, 2)  # Padding tokens share a position in the last step, after all sentences.
    column_count = round_up_size(block.batch, 1)
    positions = torch.stack(block.positions, dim=1)
    positions = positions // block.batch * column_count + positions % block.batch
    padded["block_positions"] = _pad_rows(positions, token_count, time * column_count - 1).T.contiguous()
    padded["block_shape"] = torch.empty(time, column_count, 0)
    return padded


def _pad_rows(tensor: Tensor, row_count: int, value: int) -> Tensor:
    return torch.cat([tensor, tensor.new_full((row_count - len(tensor), *tensor.shape[1:]), value)])


def _pad_counts(counts: Tensor, segment_count: int, item_count: int) -> Tensor:
    """Append segments that divide the padding items evenly, so that none is long."""
    spare_count = segment_count - len(counts)
    return torch.cat([counts, (item_count - counts.sum() + torch.arange(spare_count)) // spare_count])
