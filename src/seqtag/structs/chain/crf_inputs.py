"""Converting and validating the arguments of `CRF`."""

import operator
from collections.abc import Iterable, Mapping, Sequence, Set
from numbers import Integral
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from seqtag.core.errors import SeqtagError, suggest_choice

TensorLike = Tensor | NDArray[Any] | Sequence[Any]
TagNames = Iterable[str] | Mapping[str, int] | Mapping[int, str] | Mapping[str, str]


def convert_to_tensor(values: TensorLike, name: str) -> Tensor:
    """Return `values` as a dense, real tensor.

    Args:
        values: A tensor, a numpy array or nested lists.
        name: The argument's name, for error messages.
    """
    if not isinstance(values, Tensor):
        try:
            # torch does not take an array with negative strides.
            values = torch.tensor(values.copy() if isinstance(values, np.ndarray) else values)
        except (TypeError, ValueError, RuntimeError) as error:
            raise SeqtagError(
                f"{name} must be a tensor, a numpy array, or nested lists of numbers padded to equal lengths: {error}"
            ) from None
    if values.is_complex() or values.is_nested or values.is_meta or values.layout != torch.strided:
        raise SeqtagError(
            f"{name} must be a dense tensor of real numbers, not a complex, sparse, nested or meta tensor "
            f"({values.dtype} on {values.device})."
        )
    return values


def list_tag_names(tags: TagNames) -> list[str]:
    """Return the tag names in order of their ids.

    Args:
        tags: Names in id order, a mapping from name to id, or a mapping from id to name.
    """
    if isinstance(tags, Mapping):
        return _sort_by_id(tags)
    if isinstance(tags, Set | str) or not isinstance(tags, Iterable):
        raise SeqtagError(
            f"tags must be a list in the order of the emissions' last dimension, or a mapping between tags and ids. "
            f"A {type(tags).__name__} does not define the tags' ids."
        )
    names = list(tags)
    for name in names:
        if not isinstance(name, str):
            raise SeqtagError(f"tags must be strings such as 'B-PER', not {name!r}.")
    return [str(name) for name in names]


def _sort_by_id(tags: Mapping[Any, Any]) -> list[str]:
    is_keyed_by_id = all(isinstance(value, str) for value in tags.values())
    names_by_id = {}
    for key, value in tags.items():
        tag_id, name = (key, value) if is_keyed_by_id else (value, key)
        # JSON turns the keys of an `id2label` mapping into strings.
        if isinstance(tag_id, Integral) or (isinstance(tag_id, str) and tag_id.isdecimal()):
            names_by_id[int(tag_id)] = name
    for tag_id in range(len(tags)):
        if tag_id not in names_by_id:
            raise SeqtagError(
                f"The ids in tags must be the integers from 0 to {len(tags) - 1}, each once, but {tag_id} is missing."
            )
    return list_tag_names([names_by_id[tag_id] for tag_id in range(len(tags))])


def encode_spans(spans: Iterable[tuple[int, int, int, str]], labels: Sequence[str]) -> Tensor:
    """Return `spans` as a tensor (span_count, 4), with each label replaced by its index in `labels`.

    Args:
        spans: (sentence, start, end, label) tuples.
        labels: The label names, in id order.
    """
    try:
        parsed = [([*map(operator.index, (sentence, start, end))], label) for sentence, start, end, label in spans]
    except (TypeError, ValueError) as error:
        raise SeqtagError(f"spans must be (sentence, start, end, label), with three integers each: {error}") from None
    rows = []
    for indices, label in parsed:
        if label not in labels:
            raise SeqtagError(f"The tags have no label {label!r}. {suggest_choice(str(label), labels)}")
        rows.append([*indices, labels.index(label)])
    return torch.tensor(rows, dtype=torch.int64).reshape(-1, 4)
