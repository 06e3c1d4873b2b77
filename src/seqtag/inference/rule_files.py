"""Reading and validating rules, in the pattern file format of spaCy's EntityRuler with an added `regex` key."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
import regex

from seqtag.core.errors import SeqtagError, suggest_choice
from seqtag.core.schemes import OUTSIDE
from seqtag.data.formats.json_values import read_json_records
from seqtag.data.lines import read_bounded_lines

RuleSource = str | os.PathLike[str] | Iterable[str | os.PathLike[str] | Mapping[str, Any]]
"""A JSON Lines file of rules, or a list of such files or of rules as dicts."""

_EXAMPLE = '{"label": "DISH", "pattern": "pad thai"}'
_IGNORES_CASE_BY_ATTRIBUTE = {"ORTH": False, "TEXT": False, "LOWER": True}
_MAX_EXPANDED_LENGTH = 100_000
_REGEX_TOKEN = re.compile(r"\\.|\[(?:\\.|[^\]\\])*+\]|\{(\d{1,10})(?:,\d*)?\}|.", re.DOTALL)


class Rule(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """One line of a rule file. It has either `pattern` or `regex`. spaCy's `id` does not affect matching."""

    label: str
    pattern: str | list[dict[str, Any]] | None = None
    regex: str | None = None
    id: str | int | None = None


def read_rules(source: RuleSource) -> Iterator[tuple[str, Rule]]:
    """Yield each rule, after its location for error messages.

    Args:
        source: Files or dicts. A file must have at least one rule.
    """
    items = [source] if isinstance(source, str | os.PathLike) else source
    if not isinstance(items, Iterable) or isinstance(items, Mapping | bytes):
        raise SeqtagError(f"rules must be a path, or a list of dicts such as {_EXAMPLE}, not {source!r:.80}.")
    for index, item in enumerate(items):
        values = _read_rule_file(Path(item)) if isinstance(item, str | os.PathLike) else [(f"rules[{index}]", item)]
        for location, value in values:
            try:
                yield location, _parse_rule(value)
            except SeqtagError as error:
                raise SeqtagError(f"{location}: {error}") from None


def _read_rule_file(path: Path) -> list[tuple[str, Any]]:
    records = read_json_records(read_bounded_lines(path, None), str(path), allow_pairs=False)
    if not (values := [(record.location, record.value) for record in records]):
        raise SeqtagError(f"{path} holds no rules. Write one per line, such as {_EXAMPLE}.")
    return values


def _parse_rule(value: Any) -> Rule:
    for key in value if isinstance(value, Mapping) else ():
        if key not in Rule.__struct_fields__:
            raise SeqtagError(f"a rule has no key {key!r}. {suggest_choice(str(key), Rule.__struct_fields__)}")
    try:
        rule = msgspec.convert(value, Rule)
        msgspec.json.encode(rule)  # A lone surrogate would fail later, in the output or in a saved model.
    except (msgspec.ValidationError, UnicodeError, TypeError) as error:
        raise SeqtagError(f"the rule is invalid: {error}. Write it as {_EXAMPLE}.") from None
    if (rule.pattern is None) == (rule.regex is None):
        raise SeqtagError('a rule needs exactly one of the keys "pattern" and "regex".')
    if rule.label in ("", OUTSIDE) or rule.label != rule.label.strip() or not rule.label.isprintable():
        raise SeqtagError(f"{rule.label!r} is not a valid label. Use a name such as DISH.")
    return rule


def parse_pattern(pattern: str | list[dict[str, Any]]) -> list[tuple[str, bool]]:
    """Return the consecutive texts that a pattern matches, each with whether its case is ignored.

    Args:
        pattern: A phrase, or one of spaCy's token patterns.
    """
    return [(pattern, False)] if isinstance(pattern, str) else list(map(_parse_token, pattern))


def _parse_token(token: dict[str, Any]) -> tuple[str, bool]:
    advice = 'Give each token one of ORTH, TEXT and LOWER with a string, or write the rule with "regex".'
    for attribute, value in token.items():
        if attribute.upper() not in _IGNORES_CASE_BY_ATTRIBUTE:
            raise SeqtagError(f"the token attribute {attribute} is not supported. {advice}")
        if isinstance(value, dict) and value:
            raise SeqtagError(f"the operator {', '.join(map(str, value))} of {attribute} is not supported. {advice}")
    if len(token) != 1 or not isinstance(value, str):
        raise SeqtagError(f"the token {token!r:.80} is not supported. {advice}")
    return value, _IGNORES_CASE_BY_ATTRIBUTE[attribute.upper()]


def compile_regex(expression: str) -> regex.Pattern[str]:
    """Compile the regular expression of a rule.

    Args:
        expression: It has the syntax of the `regex` package, which extends that of `re`.
    """
    if not expression.strip():
        raise SeqtagError("the regex is empty.")
    if "\b" in expression:
        raise SeqtagError(r'the regex has a backspace, which is what "\b" means in JSON. Write "\\b" instead.')
    if _estimate_expanded_length(expression) > _MAX_EXPANDED_LENGTH:
        raise SeqtagError(
            f"the regex is over the limit of {_MAX_EXPANDED_LENGTH:,} characters, with each {{n}} counted n times. "
            'Lower its repeat counts, or write a list of words as "pattern" rules.'
        )
    try:
        return regex.compile(expression, cache_pattern=False)
    except (regex.error, ValueError, KeyError, RecursionError, OverflowError) as error:
        raise SeqtagError(f"the regex {expression!r:.80} is invalid: {error}.") from None


def _estimate_expanded_length(expression: str) -> int:
    """The compiler unrolls each minimum repeat count, so that `((a{999}){999}){999}` would exhaust the memory."""
    group_lengths = [0]
    item_length = 0
    for token in _REGEX_TOKEN.finditer(expression):
        if token[1] is not None:
            group_lengths[-1] += item_length * (max(int(token[1]), 1) - 1)
        elif token[0] == "(":
            group_lengths.append(0)
        else:
            item_length = group_lengths.pop() if token[0] == ")" and len(group_lengths) > 1 else 1
            group_lengths[-1] += item_length
    return sum(group_lengths)
