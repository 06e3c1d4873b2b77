"""True-casing: the case of a word as a class, and the mixed forms, such as `iPhone`, that no class describes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby

import numpy as np
import regex
from numpy.typing import NDArray

from seqtag.core.records import UNKNOWN_FORM
from seqtag.text.word_hashes import hash_word
from seqtag.text.word_tokenizer import normalize_apostrophes

LOWER, CAPITALIZED, UPPER = CASINGS = 0, 1, 2

# A capital needs half the probability of lower case, because the most probable casing gives too few capitals.
_CASING_BIASES = np.log([0.5, 1, 1])
_MIN_UPPER_RUN = 5
_MIN_MIXED_COUNT = 3
# Addresses, paths and character references do not match.
_RECASABLE_WORD = regex.compile(r"[\p{L}\p{M}\d'’&-]+\.?|(?:\p{L}\.)+\p{L}?")
_MIXED_WORD = regex.compile(r"[\p{L}\p{M}'&-]{2,24}|(?:\p{L}{1,2}\.){2,4}")


@dataclass(frozen=True)
class TrueCaser:
    """Writes a token in a predicted casing.

    Attributes:
        mixed_forms: The indices of the capitals of each word that is usually written in mixed case, by the hash of
            its lower-case form. A saved model therefore does not list these words.
    """

    mixed_forms: dict[str, tuple[int, ...]] = field(default_factory=dict)

    def __hash__(self) -> int:
        return len(self.mixed_forms)

    @classmethod
    def from_forms(cls, written_forms: Iterable[str]) -> "TrueCaser | None":
        """Return the caser of a training text, or None if no token of it has a known form.

        Args:
            written_forms: Each token as it was written, or `UNKNOWN_FORM`.
        """
        form_counts = Counter(filter(None, written_forms))
        word_counts: Counter[str] = Counter()
        for form, count in form_counts.items():
            word_counts[form.lower()] += count
        mixed_forms = {
            _get_form_key(form): tuple(index for index, character in enumerate(form) if character.isupper())
            for form, count in form_counts.items()
            if count >= _MIN_MIXED_COUNT
            and 2 * count > word_counts[form.lower()]
            and classify_casing(form) is None
            and _MIXED_WORD.fullmatch(form)
        }
        return cls(mixed_forms) if form_counts else None

    def merge_forms(self, other: "TrueCaser | None") -> "TrueCaser":
        """Return a caser with the mixed forms of both.

        Args:
            other: The caser of newer training text, whose forms take precedence.
        """
        return self if other is None else TrueCaser(self.mixed_forms | other.mixed_forms)

    def recase_token(self, token: str, casing: int) -> str:
        """Return `token` in its mixed form if it has one, and otherwise in `casing`. Only its case can change.

        Args:
            token: A token in lower case.
            casing: One of `CASINGS`.
        """
        if capital_indices := self.mixed_forms.get(_get_form_key(token)):
            recased = "".join(char.upper() if index in capital_indices else char for index, char in enumerate(token))
        elif casing == LOWER or not _RECASABLE_WORD.fullmatch(token):
            return token
        else:
            recased = token.upper() if casing == UPPER or "." in token[:-1] else token.capitalize()
        return recased if len(recased) == len(token) and recased.lower() == token else token

    def recase_word(self, word: str, stem_length: int, casing: int) -> str:
        """Return `word` in `casing` in place of its own case. A clitic such as `'s` is in lower case.

        Args:
            word: One word of the text.
            stem_length: The length of `word` without its clitic.
            casing: The casing that the model predicts for the stem.
        """
        lower_word = word.lower()
        if len(lower_word) != len(word):  # The lower case of `İ` is two characters.
            return word
        return self.recase_token(lower_word[:stem_length], casing) + lower_word[stem_length:]


def select_casings(scores: NDArray[np.floating]) -> list[int]:
    """Return the casing of each token.

    Args:
        scores: Shape (tokens, casings): the logits of `CASINGS`.
    """
    casings: list[int] = (scores + _CASING_BIASES).argmax(1).tolist()
    return casings


def _get_form_key(form: str) -> str:
    return f"{hash_word(normalize_apostrophes(form.lower())):08x}"


@lru_cache(maxsize=1 << 14)
def classify_casing(form: str) -> int | None:
    """Return the casing that produces `form` from its lower case, or None if it is mixed or has no cased letter.

    Args:
        form: A token as it was written.
    """
    if form.islower():
        return LOWER
    if form.upper() == form.lower():
        return None
    return CAPITALIZED if form == form.capitalize() else UPPER if form.isupper() else None


def find_all_capitals_runs(words: Sequence[str]) -> set[int]:
    """Return the indices of the words in passages of all capitals, where a capital says nothing about its word.

    A passage is `_MIN_UPPER_RUN` consecutive words, or all words of a shorter text. Words without case are skipped.

    Args:
        words: The words of a text, as they were written.
    """
    is_upper_by_word = {word: _is_mostly_upper(word) for word in set(words) if word.upper() != word.lower()}
    cased_indices = [index for index, word in enumerate(words) if word in is_upper_by_word]
    indices: set[int] = set()
    for is_upper, group in groupby(cased_indices, lambda index: is_upper_by_word[words[index]]):
        if is_upper and len(run := list(group)) >= min(_MIN_UPPER_RUN, len(cased_indices)):
            indices.update(run)
    return indices


def _is_mostly_upper(word: str) -> bool:
    """Captions in capitals still write `McDONALD` and `DVDs`."""
    return not word.islower() and sum(map(str.isupper, word)) > 2 * sum(map(str.islower, word))


def mask_uninformative_forms(forms: Sequence[str], sentence_starts: Sequence[int]) -> tuple[str, ...]:
    """Return `forms` with `UNKNOWN_FORM` at sentence starts and in all-capitals passages, or () for uncased text.

    Args:
        forms: The tokens of a file, as they were written.
        sentence_starts: The index of the first token of each sentence.
    """
    run_indices = find_all_capitals_runs(forms)
    first_letters = [forms[index][:1] for index in sentence_starts if index not in run_indices]
    if sum(map(str.isupper, first_letters)) <= sum(map(str.islower, first_letters)):
        return ()
    masked_forms = list(forms)
    for index in run_indices.union(sentence_starts):
        masked_forms[index] = UNKNOWN_FORM
    return tuple(masked_forms)
