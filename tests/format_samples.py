"""The same two sentences in every annotation format, and helpers that read them."""

import json

from seqtag.core.records import flatten_sentences
from seqtag.data.annotations import read_annotations
from seqtag.data.config import ColumnConfig, TaskConfig
from seqtag.data.formats.protocol import ReadRequest
from seqtag.tasks.task import get_task

NER = get_task(TaskConfig("ner", False, None))
POS = get_task(TaskConfig("pos", True, 1))
EXPECTED = [(("Ada", "Lovelace", "ran"), ((0, 2, "PER"),)), (("Oslo",), ((0, 1, "LOC"),))]
ROWS = [(1, 1, "Ada", "B-PER"), (1, 2, "Lovelace", "I-PER"), (1, 3, "ran", "O"), (2, 1, "Oslo", "B-LOC")]
PAIRS = [(["Ada", "Lovelace", "ran"], ["B-PER", "I-PER", "O"]), (["Oslo"], ["B-LOC"])]
TEXTS = [("Ada Lovelace ran", 0, 12, "PER"), ("Oslo", 0, 4, "LOC")]


def read_pairs(source, task=NER, **column_config):
    return [(sentence.tokens, sentence.mentions) for sentence in read_sentences(source, task, **column_config)]


def read_sentences(source, task=NER, **column_config):
    return flatten_sentences(read_annotations(source, ReadRequest(task, ColumnConfig(**column_config))).documents)


def format_rows(pattern, separator=""):
    return "".join(
        (separator if word == "Oslo" else "")
        + pattern.format(sentence=sentence_id, index=token_number, word=word, tag=tag)
        + "\n"
        for sentence_id, token_number, word, tag in ROWS
    )


def format_jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def make_label_studio_task(text, start, end, label):
    value = {"start": start, "end": end, "text": text[start:end], "labels": [label]}
    annotations = [{"result": [{"type": "labels", "value": value}, {"type": "relation"}]}, {"was_cancelled": True}]
    return {"data": {"text": text}, "annotations": annotations}


FILES = {
    "tag first": format_rows("{tag}\t{word}", "\n"),
    "numbered": format_rows("{index}\t{word}\t{tag}", "\n"),
    "header": "word tag\n" + format_rows("{word} {tag}", "\n"),
    "conllu": "# newdoc\n# text = x\n1-2"
    + "\t_" * 9
    + "\n"
    + format_rows("{index}\t{word}\t_\tX" + "\t_" * 5 + "\tA=b|NER={tag}", "\n"),
    "kaggle": "Sentence #,Word,POS,Tag\nSentence: 1,Ada,N,B-PER\n"
    ",Lovelace,N,I-PER\n,ran,V,O\nSentence: 2,Oslo,N,B-LOC\n",
    "excel": "\ufeffMy corpus;;\r\n;;\r\nsentence_id;Token;Label\r\n"
    + format_rows('{sentence};"{word}"; {tag}\r')
    + ";;\r\n",
    "tsv": "token\tner\n" + format_rows("{word}\t{tag}", "\t\n"),
    "sentence per row": "text,labels\n" + "".join(f"{' '.join(words)},{' '.join(tags)}\n" for words, tags in PAIRS),
    "pandas": ",tokens,ner_tags\n" + "".join(f'0,"{words}","{tags}"\n' for words, tags in PAIRS),
    "numpy": "tokens,tags\n"
    + "".join(f'"{words}"|"{tags}"\n'.replace(",", "\n").replace("|", ",") for words, tags in PAIRS),
    "tokens and tags": format_jsonl(
        {"tokens": words, "ner_tags": tags, "pos_tags": words, "gold": True} for words, tags in PAIRS
    ),
    "json array": json.dumps([{"words": words, "labels": tags} for words, tags in PAIRS], indent=2),
    "token spans": format_jsonl({"tokens": words, "spans": [list(mentions[0])]} for words, mentions in EXPECTED),
    "doccano": format_jsonl({"id": 1, "text": text, "label": [span]} for text, *span in TEXTS),
    "doccano relations": format_jsonl(
        {"text": text, "entities": [{"start_offset": start, "end_offset": end, "label": name}]}
        for text, start, end, name in TEXTS
    ),
    "prodigy": format_jsonl(
        {
            "text": text,
            "tokens": [{"text": "x"}],
            "spans": [{"start": start, "end": end, "label": name}],
            "answer": answer,
        }
        for text, start, end, name in TEXTS
        for answer in ("reject", "accept", "ignore")
    ),
    "label studio": json.dumps(
        [*(make_label_studio_task(*text) for text in TEXTS), {"data": {"text": "Not yet done"}}]
    ),
    "spacy": json.dumps([(text, {"entities": [span]}) for text, *span in TEXTS]),
}
