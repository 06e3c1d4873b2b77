"""The documented limits on input size. Each is far above real use, and exists to reject a wrong file early."""

from collections.abc import Sequence

from seqtag.core.errors import SeqtagError

MAX_LINE_CHARACTERS = 200_000_000
MAX_TOKEN_CHARACTERS = 100_000
MAX_SENTENCE_TOKENS = 5_000_000
MAX_LABELS = 2000
MAX_FILE_BYTES = 1_000_000_000
"""For a file that is held in memory, after decompression. Streamed input and word vectors have no such limit."""
MAX_COMPRESSION_RATIO = 100
"""For a compressed file that is held in memory. Real corpora compress about fivefold."""
MAX_BYTES_AT_ANY_RATIO = 100_000_000
MAX_WORKBOOK_BYTES = 250_000_000
"""After decompression. A workbook's XML is much slower to parse than text, so its limits are lower."""
MAX_WORKBOOK_BYTES_AT_ANY_RATIO = 5_000_000
MAX_WORKBOOK_CELLS = 10_000_000


def check_sentence(tokens: Sequence[str], location: str) -> None:
    """Raise a `SeqtagError` if a sentence has too many tokens, or a token has too many characters.

    Args:
        tokens: The tokens of the sentence.
        location: The file and line, for error messages.
    """
    if len(tokens) > MAX_SENTENCE_TOKENS:
        raise build_sentence_length_error(location)
    if len("".join(tokens)) > MAX_TOKEN_CHARACTERS and max(map(len, tokens)) > MAX_TOKEN_CHARACTERS:
        raise SeqtagError(
            f"{location}: the token {max(tokens, key=len)[:20]!r}... is over the limit of {MAX_TOKEN_CHARACTERS:,} "
            "characters. Remove it, or split it."
        )


def build_sentence_length_error(location: str) -> SeqtagError:
    """Return the error for a sentence of more than `MAX_SENTENCE_TOKENS` tokens.

    Args:
        location: The file and line, for error messages.
    """
    return SeqtagError(f"{location}: the sentence is over the limit of {MAX_SENTENCE_TOKENS:,} tokens. Split it.")
