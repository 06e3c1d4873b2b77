"""Reading the intent of an utterance from a field, a column or a line, for every format that can hold one."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from seqtag.core.errors import SeqtagError
from seqtag.core.records import Sentence
from seqtag.data.formats.columns import SentenceBlock, Table
from seqtag.data.formats.protocol import Annotations

log = logging.getLogger(__name__)

INTENT_KEY = "intent"

_MAX_INTENT_CHARACTERS = 1000


def parse_intent(value: Any, location: str) -> str | None:
    """Return the name of an intent, or None if the value is null or blank.

    Args:
        value: A string, a class number, or a list of those. The items of a list are joined by `#`, as in ATIS.
        location: The file and line, for error messages.
    """
    items = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(item, str | int | None) and not isinstance(item, bool) for item in items):
        raise SeqtagError(f"{location}: the intent must be a string or null, not {value!r:.60}.")
    intent = "#".join(sorted({name for item in items if item is not None and (name := " ".join(str(item).split()))}))
    if len(intent) > _MAX_INTENT_CHARACTERS:
        raise SeqtagError(f"{location}: the intent is longer than {_MAX_INTENT_CHARACTERS:,} characters.")
    try:
        intent.encode()
    except UnicodeError:
        raise SeqtagError(f"{location}: the intent holds half of a surrogate pair, which is not text.") from None
    return intent or None


def read_table_intents(table: Table, column_index: int | None) -> list[str | None]:
    """Return the intent of each sentence of a table with one token per row.

    Args:
        table: The sentences, which may have intent comments.
        column_index: The column that has the intent in one or more rows of each sentence, if there is one.
    """

    def read_block_intent(block: SentenceBlock) -> str | None:
        location = f"{table.source}:{block.line}"
        cells = () if column_index is None else block.columns[column_index]
        intents = sorted({intent for cell in {block.intent, *cells} if (intent := parse_intent(cell, location))})
        if len(intents) > 1:
            raise SeqtagError(
                f"{location}: the sentence has the intents {intents[0]!r} and {intents[1]!r}. Give it only one."
            )
        return next(iter(intents), None)

    return list(map(read_block_intent, table.blocks))


def attach_intents(annotations: Annotations, intents: Iterable[str | None], *, has_slots: bool = True) -> Annotations:
    """Return `annotations` with an intent on each sentence.

    Args:
        annotations: The result of a reader.
        intents: One value for each sentence, in order.
        has_slots: Whether the input annotates slots. Otherwise every token is marked as unannotated, so that the
            utterances do not teach a model that they have no slots.
    """
    if not has_slots:
        log.info("%s has intents, and no slots.", annotations.source)
    remaining_intents = iter(intents)

    def attach_intent(sentence: Sentence) -> Sentence:
        unknown_indices = sentence.unknown_indices if has_slots else tuple(range(len(sentence.tokens)))
        return replace(sentence, intent=next(remaining_intents), unknown_indices=unknown_indices)

    documents = [
        replace(document, sentences=tuple(map(attach_intent, document.sentences))) for document in annotations.documents
    ]
    return replace(annotations, documents=documents)
