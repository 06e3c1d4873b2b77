"""The standard names of token and tag columns, and of the corresponding keys of a record."""

from collections.abc import Sequence
from itertools import chain

from seqtag.data.formats.columns import normalize_column_name
from seqtag.data.formats.protocol import ReadRequest, build_unpaired_error

TOKEN_NAMES = ("tokens", "token", "words", "word", "form", "characters", "chars", "char", "values", "text", "sentence")
_GENERIC_TAG_NAMES = ("tags", "tag", "labels", "label", "word_labels")
_SPAN_NAMES = ("ner_tags", "ner_tag", "ner", "entity", "slots", "slot", "bio", "iob", "bio_tag", "iob_tag")
_SUFFIXES = ("", "_tag", "_tags", "_label", "_labels")
_GOLD_NAMES = (*(stem + suffix for stem in ("gold", "true") for suffix in _SUFFIXES), "y_true")
PREDICTED_NAMES = (*(stem + suffix for stem in ("predicted", "pred") for suffix in _SUFFIXES), "prediction", "y_pred")
_TAG_NAMES_BY_TASK = {"pos": ("upos", "pos_tags", "pos_tag", "pos"), "chunk": ("chunk_tags", "chunk_tag", "chunk")}


def get_tag_column_names(request: ReadRequest) -> Sequence[str]:
    """Return the accepted names of the tag column, in order of precedence.

    Args:
        request: The task and the column config.
    """
    if isinstance(request.column_config.tag_column, str):
        return [request.column_config.tag_column]
    role_names = (*PREDICTED_NAMES, *_GOLD_NAMES) if request.role == "predicted" else _GOLD_NAMES
    if request.task is None:
        return (*role_names, *_SPAN_NAMES, *_GENERIC_TAG_NAMES, *chain(*_TAG_NAMES_BY_TASK.values()))
    return (
        *role_names,
        *_TAG_NAMES_BY_TASK.get(request.task.name, () if request.task.per_token else _SPAN_NAMES),
        *_GENERIC_TAG_NAMES,
    )


def check_paired_names(names: Sequence[str], source: str, request: ReadRequest) -> None:
    """Raise a `SeqtagError` if the request needs gold and predicted tags, and no name denotes predicted tags.

    Args:
        names: The names in a header, or the keys of a record.
        source: The name of the input, for messages.
        request: The task and the column config.
    """
    needs_names = request.is_paired and request.role == "predicted" and request.column_config.tag_column is None
    if needs_names and find_named_column(PREDICTED_NAMES, names) is None:
        raise build_unpaired_error(source)


def get_token_column_names(request: ReadRequest) -> Sequence[str]:
    """Return the accepted names of the token column, in order of precedence.

    Args:
        request: The task and the column config.
    """
    return [request.column_config.token_column] if isinstance(request.column_config.token_column, str) else TOKEN_NAMES


def find_named_column(candidate_names: Sequence[str], names: Sequence[str]) -> int | None:
    """Return the column index of the first candidate that is among the names, or None.

    Args:
        candidate_names: The names to find, in order of precedence.
        names: The names in a header, or the keys of a record.
    """
    indices = {normalize_column_name(name): index for index, name in reversed(list(enumerate(names)))}
    return next((indices[name] for name in map(normalize_column_name, candidate_names) if name in indices), None)
