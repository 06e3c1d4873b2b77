"""Spans in JSON: recognising a list of them under any key, and parsing its triples or objects."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from seqtag.core.errors import SeqtagError
from seqtag.data.formats.character_spans import RawSpan
from seqtag.data.formats.columns import normalize_column_name

_START_NAME = re.compile(r"(?:char|token)?(?:start|begin)(?:char|offset|idx|index|pos|position|token)?")
_RANGE_NAMES = ("pos", "span", "offset", "offsets", "position")
_LABEL_NAMES = ("labelname", "label", "labels", "type", "entitytype", "mentiontype", "entitygroup", "tag", "category")
_QUOTE_NAMES = ("text", "spantext", "entitytext", "surface")
_MAX_DEPTH = 3


class _SpanKeys(NamedTuple):
    """The key of each part of a span object, or None if it has none. `start` and `end` are equal for a pair."""

    start: str | None
    end: str | None
    label: str | None
    quote: str | None


def is_span_list(items: Any) -> bool:
    """Return whether a value is a non-empty list of spans that have offsets and a label.

    Args:
        items: The value of any key of a record.
    """
    return any(map(_is_span, _list_items(items)[:1]))


def contains_spans(value: Any, max_depth: int = _MAX_DEPTH) -> bool:
    """Return whether a value is a list of spans, or has one nested in it.

    Args:
        value: The value of any key of a record.
        max_depth: The number of nesting levels to search.
    """
    if not isinstance(value, list | tuple | Mapping):
        return False
    items = value.values() if isinstance(value, Mapping) else value
    return is_span_list(value) or (max_depth > 0 and any(contains_spans(item, max_depth - 1) for item in items))


def read_spans(items: Any, location: str, *, prefer_characters: bool = False) -> list[RawSpan]:
    """Parse a list of spans, omitting rejected ones.

    Args:
        items: [start, end, label] or [label, start, end] triples, or span objects. None is an empty list.
        location: The file and line, for error messages.
        prefer_characters: Whether keys such as `start_char` take precedence over `start`.
    """
    if items and not _list_items(items):
        raise _build_span_error(items, location)
    spans = []
    for item in _list_items(items):
        if not isinstance(item, Mapping):
            if not _is_span(item):
                raise _build_span_error(item, location)
            start, end, label = item if _is_offset(item[0]) else (*item[1:], item[0])
            item = {"start": start, "end": end, "label": label}
        if item.get("answer", "accept") == "accept":
            spans += _read_span_object(item, location, prefer_characters)
    return spans


def list_span_fields(items: Any) -> Iterator[str]:
    """Yield a description of each field of the span objects that `read_spans` does not keep.

    Args:
        items: The value of a record's span key.
    """
    for item in _list_items(items):
        if isinstance(item, Mapping):
            read_keys = (*_find_span_keys(tuple(item), False), *_find_span_keys(tuple(item), True), "score", "answer")
            yield from (f"the span fields: {key}" for key in item if key not in read_keys and item[key] != "")
            if item.get("answer", "accept") != "accept":
                yield "rejected spans"


def list_span_strings(items: Any) -> Iterator[str]:
    """Yield the strings in the span objects, other than labels. Any of them may be the text of a span.

    Args:
        items: The value of a record's span key.
    """
    for item in _list_items(items):
        if isinstance(item, Mapping):
            label_key = _find_span_keys(tuple(item), False).label
            yield from (value for key, value in item.items() if isinstance(value, str) and key != label_key)


def _list_items(items: Any) -> Sequence[Any]:
    """Return the items of a list. Arrow stores a list of objects as one object of lists, which is transposed."""
    if isinstance(items, Mapping) and items and all(isinstance(column, list) for column in items.values()):
        has_offsets = _find_span_keys(tuple(items), False).start is not None
        if has_offsets and len(set(map(len, items.values()))) == 1:
            return [dict(zip(items, row, strict=True)) for row in zip(*items.values(), strict=True)]
    return items if isinstance(items, list | tuple) else ()


def _is_span(item: Any) -> bool:
    if isinstance(item, Mapping):
        keys = _find_span_keys(tuple(item), False)
        return keys.start is not None and keys.label is not None
    if not isinstance(item, list | tuple) or len(item) != 3:
        return False
    return _is_offset(item[1]) and any(_is_offset(item[2 - index]) and isinstance(item[index], str) for index in (0, 2))


def _is_offset(value: Any) -> bool:
    return isinstance(value, int | float) or (isinstance(value, str) and value.isdecimal())


@lru_cache(maxsize=1024)
def _find_span_keys(keys: tuple[Any, ...], prefer_characters: bool) -> _SpanKeys:
    keys_by_name = {normalize_column_name(key): key for key in keys if isinstance(key, str)}
    start_names = sorted(
        filter(_START_NAME.fullmatch, keys_by_name),
        key=lambda name: ("token" in name, ("char" in name) != prefer_characters, len(name)),
    )
    name_pairs = [(name, re.sub("start|begin", "end", name)) for name in start_names]
    ranges = (
        (keys_by_name[start], keys_by_name[end])
        for start, end in (*name_pairs, *zip(_RANGE_NAMES, _RANGE_NAMES, strict=True))
        if end in keys_by_name
    )
    # `entity` is the label in Rasa's and transformers' spans, but the text in spans that have another label key.
    label_key, quote_key = (
        next((keys_by_name[name] for name in names if name in keys_by_name), None)
        for names in ((*_LABEL_NAMES, "entity"), _QUOTE_NAMES)
    )
    start_key, end_key = next(ranges, (None, None))
    return _SpanKeys(start_key, end_key, label_key, quote_key)


def _read_span_object(item: Mapping[Any, Any], location: str, prefer_characters: bool) -> list[RawSpan]:
    keys = _find_span_keys(tuple(key for key, value in item.items() if value is not None), prefer_characters)
    if keys.start is None:
        raise SeqtagError(f"{location}: the span {item!r:.80} has no start or no end.")
    offsets = item[keys.start] if keys.start == keys.end else (item[keys.start], item[keys.end])
    labels = item.get(keys.label, [])
    try:
        start, end, labels, quote, score = msgspec.convert(
            (*offsets, labels if isinstance(labels, list) else [labels], item.get(keys.quote), item.get("score")),
            tuple[int, int, list[str | int], str | None, float | None],
            strict=False,
        )
    except (msgspec.ValidationError, TypeError, UnicodeError):
        raise _build_span_error(item, location) from None
    names = [str(label).strip() for label in labels]
    if not names or not all(names):
        raise SeqtagError(f"{location}: the span [{start}, {end}) has no label.")
    return [RawSpan(start, end, name, quote, score) for name in names]


def _build_span_error(item: Any, location: str) -> SeqtagError:
    return SeqtagError(f'{location}: {item!r:.80} is not a span. A span is [0, 4, "LOC"], or has start, end and label.')
