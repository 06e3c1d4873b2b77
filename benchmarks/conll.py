"""CoNLL-2003 for the benchmarks: as annotated documents, and detokenized to raw text."""

from seqtag.data.annotations import read_annotations
from seqtag.data.config import TaskConfig
from seqtag.data.formats.protocol import ReadRequest
from seqtag.tasks.task import get_task

NER = get_task(TaskConfig("ner", per_token=False, column=None))
NO_SPACE_BEFORE = {".", ",", ";", ":", "!", "?", ")", "%", "'", "'s", "'S", "n't", "'re", "'m", "'ve", "'ll", "'d"}
NO_SPACE_AFTER = {"(", "$"}


def read_split(directory, file_name):
    """Return the documents of the file `file_name` in `directory`."""
    return read_annotations(directory / file_name, ReadRequest(NER)).documents


def detokenize_sentences(sentences, separator=" "):
    """Return the sentences as conventionally spaced text, and its entities as (start_char, end_char, label)."""
    text = ""
    entities = set()
    for sentence in sentences:
        starts = []
        omit_space = True
        is_in_quote = False
        text += separator if text else ""
        for token in sentence.tokens:
            is_closing_quote = token == '"' and is_in_quote
            is_in_quote ^= token == '"'
            text += "" if omit_space or is_closing_quote or token in NO_SPACE_BEFORE else " "
            starts.append(len(text))
            text += token
            omit_space = token in NO_SPACE_AFTER or (token == '"' and is_in_quote)
        for start, end, label in sentence.mentions:
            entities.add((starts[start], starts[end - 1] + len(sentence.tokens[end - 1]), label))
    return text, entities
