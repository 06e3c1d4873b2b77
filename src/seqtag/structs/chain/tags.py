"""The constraints that a tag scheme puts on a chain, and the tags that encode each label."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from seqtag.core.errors import SeqtagError
from seqtag.core.schemes import OUTSIDE, Scheme, infer_scheme, split_tags
from seqtag.kernels.jit import Ints

SINGLE, FIRST, INSIDE, LAST = range(4)
"""The columns of `ChainTags.roles`."""


@dataclass(frozen=True)
class ChainTags:
    """A chain's tag names, labels and transition constraints.

    `roles[label]` holds the tag ids for SINGLE, FIRST, INSIDE and LAST, or -1 where the tag set has no such tag.
    `allowed[from, to]` has shape (tags + 1, tags + 1); its last index is the sentence boundary.
    """

    names: Sequence[str]
    labels: Sequence[str]
    roles: Ints
    allowed: NDArray[np.bool_]

    @classmethod
    def from_names(cls, names: Sequence[str]) -> "ChainTags":
        """Infer the scheme from tag names, and return its constraints.

        Args:
            names: The tags of BIO, BIOES, BILOU or BMES, in id order.
        """
        pairs = split_tags(names)
        normalized_names = [f"{prefix}-{label}" if label else prefix for prefix, label in pairs]
        labels = list(dict.fromkeys(label for _, label in pairs if label))
        scheme = infer_scheme(prefix for prefix, _ in pairs)
        tags = cls.from_scheme(scheme, labels, normalized_names)
        for index, (name, normalized_name) in enumerate(zip(names, normalized_names, strict=True)):
            if (
                not tags.allowed[:, index].any()
                or normalized_names.count(normalized_name) > 1
                or normalized_name not in scheme.list_tags(labels)
            ):
                raise SeqtagError(f"The tag {name!r} is duplicated or is not valid in the {scheme.name} scheme.")
        return tags

    @classmethod
    def from_scheme(cls, scheme: Scheme, labels: Sequence[str], names: Sequence[str]) -> "ChainTags":
        """Return the constraints of a known scheme.

        Args:
            scheme: The tag scheme.
            labels: The label names, in id order.
            names: The tag names, in id order. They may be a subset of the scheme's tags.
        """
        tag_ids = {name: index for index, name in enumerate(names)}
        roles = np.array(
            [[tag_ids.get(tag, -1) for tag in scheme.get_position_tags(label)] for label in labels], np.int64
        )
        roles = roles.reshape(-1, 4)
        boundary = len(names)
        outside = tag_ids.get(OUTSIDE, -1)
        initial_tags = [boundary, outside, *roles[:, SINGLE], *roles[:, FIRST]]
        final_tags = [boundary, outside, *roles[:, SINGLE], *roles[:, LAST]]
        # An extra row and column absorb the writes for absent tags, whose id is -1.
        allowed = np.zeros((boundary + 2, boundary + 2), bool)
        allowed[np.ix_(final_tags, initial_tags)] = True
        for _, first, inside, last in roles:
            if first >= 0:
                allowed[np.ix_([first, inside], [inside, last])] = True
        return cls(names, labels, roles, allowed[:-1, :-1].copy())
