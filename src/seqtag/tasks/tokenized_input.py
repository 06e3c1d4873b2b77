"""One input of a tagger, after tokenization."""

from typing import NamedTuple

from seqtag.text.word_tokenizer import Offsets


class TokenizedInput(NamedTuple):
    """A text with its tokens, and the sentences that the model reads.

    Attributes:
        text: The original text, or the caller's tokens joined by spaces.
        tokens: The tokens, as they appear in `text`.
        offsets: The half-open character range of each token in `text`.
        sentences: The same tokens, normalized for the model and grouped into non-empty sentences.
    """

    text: str
    tokens: list[str]
    offsets: list[Offsets]
    sentences: list[list[str]]

    @classmethod
    def from_offsets(cls, text: str, offsets: list[Offsets]) -> "TokenizedInput":
        """Return `text` as a single sentence, with no normalization.

        Args:
            text: The original text.
            offsets: The half-open character range of each token.
        """
        tokens = [text[start:end] for start, end in offsets]
        return cls(text, tokens, offsets, [tokens] if tokens else [])
