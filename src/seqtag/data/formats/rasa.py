"""Rasa's NLU training data: YAML with entities marked inline, and JSON with their offsets."""

import json
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import yaml

from seqtag.core.errors import SeqtagError
from seqtag.data.formats.json_files import is_json_file, read_json_file
from seqtag.data.formats.json_values import Record, convert_value
from seqtag.data.formats.protocol import Annotations, ReadRequest
from seqtag.data.formats.records import read_common_records
from seqtag.data.lines import TextFile, get_file_suffix

log = logging.getLogger(__name__)

_JSON_KEY = "rasa_nlu_data"
_JSON_EXAMPLE_KEYS = ("common_examples", "entity_examples", "intent_examples")
_NLU_LINE = re.compile(r"nlu:\s*(?:#.*)?")
# [text](entity), [text](entity:value), [text]{"entity": ...} or [text][{"entity": ...}, ...]
_ENTITY = re.compile(r"\[([^\[\]]+)\](?:\(([^:)\[]+)(?::([^)\[]+))?\)|(\{[^{}]+\}|\[\s*\{[^\[\]]+\]))")


def is_rasa_yaml(file: TextFile, request: ReadRequest) -> bool:
    """Return whether a file is YAML, by its extension or its `nlu:` line.

    Args:
        file: The input.
        request: Unused.
    """
    return get_file_suffix(file.name) in ("yml", "yaml") or any(map(_NLU_LINE.fullmatch, file.head))


def read_rasa_yaml(file: TextFile, request: ReadRequest) -> Annotations:
    """Read the examples of each intent.

    Args:
        file: The input. If it is JSON, it is read as that.
        request: The task and the column config.
    """
    if is_json_file(file, request):
        return read_json_file(file, request)
    try:
        # Nodes keep their line numbers, and keep an intent such as `no` a string.
        root = yaml.compose("\n".join(line for _, line in file.lines), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise SeqtagError(f"{file.name}:{mark.line + 1 if mark else 1}: this is not YAML: {cause}.") from None
    sections = _get_mapping(root)
    if not isinstance(sections.get("nlu"), yaml.SequenceNode):
        raise SeqtagError(f"{file.name} has no list under 'nlu:'. The only YAML that is read is Rasa's NLU data.")
    records = []
    unread = [key for key in sections if key not in ("nlu", "version")]
    visited_nodes: set[int] = set()
    for node in sections["nlu"].value:
        item = _get_mapping(node)
        if isinstance(item.get("intent"), yaml.ScalarNode):
            for line, example in _list_examples(item.get("examples"), file.name, visited_nodes):
                location = f"{file.name}:{line}"
                records.append(
                    Record(line, location, _parse_example(example, location) | {"intent": item["intent"].value})
                )
        elif not item.keys() & {"synonym", "regex", "lookup"}:
            raise SeqtagError(f"{file.name}:{node.start_mark.line + 1}: expected an intent, synonym, regex or lookup.")
        unread += [key for key in item if key not in ("intent", "examples")]
    return _read_examples(records, unread, file.name, request)


def has_rasa_json(values: Sequence[Mapping[str, Any]], request: ReadRequest) -> bool:
    """Return whether the first record has Rasa's top-level key.

    Args:
        values: All records of one file.
        request: Unused.
    """
    return _JSON_KEY in values[0]


def read_rasa_json(records: Sequence[Record], source: str, request: ReadRequest) -> Annotations:
    """Read the examples. One without `entities` has none.

    Args:
        records: All records of one file.
        source: The file's name.
        request: The task and the column config.
    """
    examples: list[Record] = []
    unread = []
    for line, location, value in records:
        sections = convert_value(value.get(_JSON_KEY), dict[str, Any], location)
        unread += [key for key, items in sections.items() if items and key not in _JSON_EXAMPLE_KEYS]
        for key in _JSON_EXAMPLE_KEYS:
            items = enumerate(convert_value(sections.get(key) or [], list[dict[str, Any]], location), 1)
            examples += [
                Record(line, f"{location}, {key} {number}", {"entities": [], **item}) for number, item in items
            ]
    return _read_examples(examples, unread, source, request)


def _read_examples(examples: Sequence[Record], unread: Sequence[str], source: str, request: ReadRequest) -> Annotations:
    annotations = read_common_records(examples, source, request)
    if any(
        isinstance(span, Mapping) and span.get("role") for item in examples for span in item.value["entities"] or []
    ):
        log.warning("%s: the label of an entity is its type. Its role is not read.", source)
    sections = [f"the sections {', '.join(dict.fromkeys(unread))}"] if unread else []
    return replace(annotations, format="rasa", unread=[*annotations.unread, *sections])


def _get_mapping(node: yaml.Node | None) -> dict[str, Any]:
    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    return {key.value: value for key, value in pairs if isinstance(key, yaml.ScalarNode)}


def _list_examples(node: yaml.Node | None, source: str, visited_nodes: set[int]) -> Iterator[tuple[int, str]]:
    """Yield the line number and the text of each example, from a block of `- example` lines or from a list."""
    if node is None:
        return
    for item in node.value if isinstance(node, yaml.SequenceNode) else [node]:
        text_node = _get_mapping(item).get("text", item)
        first_line = text_node.start_mark.line + 1
        if not isinstance(text_node, yaml.ScalarNode) or id(text_node) in visited_nodes:
            raise SeqtagError(f"{source}:{first_line}: expected the text of an example, not a collection or an alias.")
        visited_nodes.add(id(text_node))
        if item is not node:
            yield first_line, text_node.value.strip()
            continue
        for line, text in enumerate(map(str.strip, text_node.value.split("\n")), first_line + 1):
            if text.startswith("-"):
                yield line, text[1:].strip()
            elif text and not text.startswith("#"):
                raise SeqtagError(f"{source}:{line}: the example {text[:60]!r} does not start with '- '.")


def _parse_example(example: str, location: str) -> dict[str, Any]:
    """Return the text without its markup, and its entities."""
    entities = []
    removed_count = 0
    for match in _ENTITY.finditer(example):
        try:
            attributes = json.loads(match[4]) if match[4] else {"entity": match[2], "value": match[3] or ""}
        except (ValueError, RecursionError):
            raise SeqtagError(f"{location}: the entity attributes {match[4][:80]!r} are not JSON.") from None
        start = match.start() - removed_count
        removed_count += len(match[0]) - len(match[1])
        items = convert_value(
            attributes if isinstance(attributes, list) else [attributes], list[dict[str, Any]], location
        )
        entities += [item | {"start": start, "end": start + len(match[1]), "text": match[1]} for item in items]
    return {"text": _ENTITY.sub(r"\1", example), "entities": entities}
