"""Finding and validating the fields of a record: its text, tokens, features, tags and intent."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from seqtag.core.errors import SeqtagError
from seqtag.core.records import Sentence
from seqtag.data.formats.column_choice import find_named_column, get_token_column_names
from seqtag.data.formats.intent_fields import INTENT_KEY, parse_intent
from seqtag.data.formats.json_values import Record, append_record_id
from seqtag.data.formats.protocol import ReadRequest
from seqtag.data.numbers import format_steps

RECORD_HINT = (
    'A record looks like {"tokens": ["Oslo"], "tags": ["B-LOC"]} or {"text": "Oslo", "label": [[0, 4, "LOC"]]}; '
    "--token-column and --tag-column name other keys."
)
_TEXT_NAMES = ("text", "data", "content", "sentence")
_TOKEN_LIST_NAMES = ("tokens", "words", "characters", "chars")
_find_key_index = lru_cache(maxsize=256)(find_named_column)


def find_key(value: Mapping[Any, Any], candidate_names: Sequence[str]) -> str | None:
    """Return the key that matches the first of the names, or None. A key with a boolean value never matches.

    Args:
        value: A record.
        candidate_names: The names to find, in order of precedence.
    """
    keys = tuple(key for key, item in value.items() if isinstance(key, str) and not isinstance(item, bool))
    index = _find_key_index(tuple(candidate_names), keys)
    return None if index is None else keys[index]


def find_text_key(value: Mapping[str, Any], request: ReadRequest) -> str | None:
    """Return the key of a record's raw text, or None if it has none or `request` names its tokens.

    Args:
        value: A record.
        request: Its `token_column` option may name the key.
    """
    column = request.column_config.token_column
    strings = {key: item for key, item in value.items() if isinstance(item, str)}
    if not isinstance(column, str):
        return find_key(strings, _TEXT_NAMES)
    return None if find_named_column(_TOKEN_LIST_NAMES, [column]) is not None else find_key(strings, [column])


def describe_fields(keys: Iterable[Any], request: ReadRequest, *other_names: Sequence[str]) -> list[str]:
    """Describe the keys that were not read.

    Args:
        keys: The keys of all records.
        request: Gives the names of the token and feature keys, which were read.
        other_names: The alternative names of each other key that was read.
    """
    unread_keys = dict.fromkeys(keys)
    feature_names = ([str(name)] for name in request.column_config.feature_columns)
    intent_names = [INTENT_KEY] if request.reads_intents else []
    for names in (["document"], intent_names, get_token_column_names(request), *feature_names, *other_names):
        unread_keys.pop(find_key(unread_keys, names), None)
    return [f"the fields {', '.join(map(str, unread_keys))}"] if unread_keys else []


def attach_record(
    sentence: Sentence, record: Record, annotation_keys: Sequence[str | None], request: ReadRequest
) -> Sentence:
    """Return a sentence with the location, the intent and the other fields of its tokenized record.

    Args:
        sentence: The record's tokens and annotations.
        record: A record whose value is a mapping.
        annotation_keys: The keys of its tags or spans.
        request: The task and the column config.
    """
    intent = read_intent(record.value, record.location, request)
    read_keys = [find_key(record.value, get_token_column_names(request)), *annotation_keys, intent and INTENT_KEY]
    fields = {key: item for key, item in record.value.items() if key not in read_keys}
    location = append_record_id(record.location, fields)
    return replace(sentence, intent=intent, record_location=location, fields=fields or None)


def read_intent(value: Mapping[str, Any], location: str, request: ReadRequest) -> str | None:
    """Return a record's intent, or None if it has none or the task does not read intents.

    Args:
        value: A record.
        location: Its file and line.
        request: The task.
    """
    if not request.reads_intents:
        return None
    return parse_intent(value.get(find_key(value, [INTENT_KEY]) or INTENT_KEY), location)


def read_string_list(
    record: Record, candidate_names: Sequence[str], description: str, null_value: str = ""
) -> list[str]:
    """Return a field as strings. It is a list of strings, integers or nulls, or one space-separated string.

    Args:
        record: A record whose value is a mapping.
        candidate_names: The names that the field may have, in order of precedence.
        description: What the field holds, for error messages.
        null_value: The string for a null item. If it is empty, a null item is an error.
    """
    if (key := find_key(record.value, candidate_names)) is None:
        raise SeqtagError(f"{record.location}: the record has no {description}. {RECORD_HINT}")
    items = record.value[key]
    items = items.split() if isinstance(items, str) else items.tolist() if hasattr(items, "tolist") else items
    if not isinstance(items, list | tuple) or not all(isinstance(item, str | int | None) for item in items):
        raise SeqtagError(f"{record.location}: {key} must be a list of strings, not {items!r:.60}.")
    cells = [null_value if item is None else str(item) for item in items]
    if "" in cells:
        raise SeqtagError(f"{record.location}: item {cells.index('')} of {key} is empty. Fill it, or remove the token.")
    try:
        "".join(cells).encode()
    except UnicodeError:
        raise SeqtagError(f"{record.location}: {key} holds half of a surrogate pair, which is not text.") from None
    return cells


def read_input_columns(record: Record, request: ReadRequest) -> list[list[str]]:
    """Return the tokens, followed by the values of each feature.

    Args:
        record: A record whose value is a mapping.
        request: The task and the column config.
    """
    key = find_key(record.value, get_token_column_names(request))
    if key and request.is_numeric:
        try:
            tokens = format_steps(record.value[key])
        except SeqtagError as error:
            raise SeqtagError(f"{record.location}: {error}") from None
    else:
        tokens = read_string_list(record, get_token_column_names(request), "tokens")
    names = [name for name in request.column_config.feature_columns if isinstance(name, str)]
    if len(names) < len(request.column_config.feature_columns):
        raise SeqtagError(f"{record.location}: a record's fields have no indices. Give each feature column by its key.")
    features = [read_string_list(record, [name], name) for name in names]
    if any(len(feature) != len(tokens) for feature in features):
        raise SeqtagError(f"{record.location}: a feature needs a value for each of the {len(tokens)} tokens.")
    return [tokens, *features]
