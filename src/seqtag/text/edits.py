"""Mapping an edited text back onto the pieces that the original was joined from."""

from collections.abc import Sequence
from itertools import pairwise


def split_edited_text(pieces: Sequence[str], edited: str) -> list[str]:
    """Return the edited form of each piece. An insertion between two pieces joins the first, unless it ends in a space.

    Args:
        pieces: Consecutive substrings of the original text, not all of them empty.
        edited: Their concatenation, with characters inserted or changed in case, but none removed.
    """
    starts: list[int] = []
    offset = 0
    for piece in filter(None, pieces):
        for index, character in enumerate(piece):
            previous_end = offset
            while edited[offset] != character and edited[offset].casefold() != character.casefold():
                offset += 1
            if index == 0:
                starts.append(previous_end if previous_end == 0 or edited[previous_end - 1].isspace() else offset)
            offset += 1
    edited_pieces = (edited[start:end] for start, end in pairwise([*starts, len(edited)]))
    return [next(edited_pieces) if piece else "" for piece in pieces]
