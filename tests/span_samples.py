"""Texts with character spans in every format that seqtag reads and does not write. The benchmarks use them too."""

import json
import re

import yaml


def format_jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def make_region(text, start, end, label):
    return {"start": start, "end": end, "text": text[start:end], "labels": [label]}


def make_results(text, spans):
    return [{"type": "labels", "value": make_region(text, *span)} for span in spans]


def make_tokens(text):
    matches = enumerate(re.finditer(r"\S+", text))
    return [{"id": index, "start": match.start(), "end": match.end()} for index, match in matches]


def make_token_spans(text, spans):
    """Return the spans with inclusive token indices."""
    return [[len(text[:start].split()), len(text[:end].split()) - 1, label] for start, end, label in spans]


def make_cluener_label(text, spans):
    entities = {}
    for start, end, label in spans:
        entities.setdefault(label, {}).setdefault(text[start:end], []).append([start, end - 1])
    return entities


def make_spacy_sentence(text, spans):
    tokens = [{"orth": word, "ner": "O"} for word in text.split()]
    for first, last, label in make_token_spans(text, spans):
        for token, prefix in zip(
            tokens[first:], "U" if first == last else f"B{'I' * (last - first - 1)}L", strict=False
        ):
            token["ner"] = f"{prefix}-{label}"
    return {"tokens": tokens}


def format_rasa_example(text, spans):
    for start, end, label in sorted(spans, reverse=True):
        text = f"{text[:start]}[{text[start:end]}]({label}){text[end:]}"
    return f"- {text}\n"


def format_pubtator(texts):
    lines = []
    for number, (text, spans) in enumerate(texts, 1):
        lines += [f"{number}|t|{text}", f"{number}|a|"]
        lines += [*(f"{number}\t{start}\t{end}\t{text[start:end]}\t{label}\t-" for start, end, label in spans), ""]
    return "\n".join(lines)


def make_rasa_example(text, spans):
    entities = [{"start": start, "end": end, "entity": label, "value": "other"} for start, end, label in spans]
    return {"text": text, "intent": "inform", "entities": entities}


def make_dataturks_entity(text, start, end, label):
    return {"label": [label], "points": [{"start": start, "end": end - 1, "text": text[start:end]}]}


def build_formatter(make_record):
    return lambda texts: format_jsonl(make_record(index, *pair) for index, pair in enumerate(texts))


FORMATTERS = {
    "label-studio completions": build_formatter(
        lambda _, text, spans: {"data": {"body": text}, "completions": [{"result": make_results(text, spans)}]}
    ),
    "label-studio storage": build_formatter(
        lambda index, text, spans: {"result": make_results(text, spans), "task": {"id": index, "data": {"text": text}}}
    ),
    "label-studio min": build_formatter(
        lambda index, text, spans: (
            {"id": index, "body": text, "annotator": "a", "annotation_id": index}
            | ({"entity": [make_region(text, *span) for span in spans]} if spans else {})
        )
    ),
    "spacy-json doc": build_formatter(
        lambda _, text, spans: {
            "text": text,
            "ents": [{"start": start, "end": end, "label": label} for start, end, label in spans],
            "tokens": make_tokens(text),
        }
    ),
    "spacy-json training": build_formatter(
        lambda index, text, spans: {"id": index, "paragraphs": [{"sentences": [make_spacy_sentence(text, spans)]}]}
    ),
    "gliner": build_formatter(
        lambda _, text, spans: {"tokenized_text": text.split(), "ner": make_token_spans(text, spans)}
    ),
    "cluener": build_formatter(lambda _, text, spans: {"text": text, "label": make_cluener_label(text, spans)}),
    "dataturks": build_formatter(
        lambda _, text, spans: {"content": text, "annotation": [make_dataturks_entity(text, *span) for span in spans]}
    ),
    "doccano wrapped": lambda texts: json.dumps(
        {"classes": ["X"], "annotations": [None, *([text, {"entities": spans}] for text, spans in texts)]}
    ),
    "rasa-json": lambda texts: json.dumps(
        {"rasa_nlu_data": {"common_examples": [make_rasa_example(*pair) for pair in texts]}}
    ),
    "rasa": lambda texts: yaml.safe_dump(
        {"nlu": [{"intent": "inform", "examples": "".join(format_rasa_example(*pair) for pair in texts)}]}
    ),
    "pubtator": format_pubtator,
}
"""Functions from (text, spans) pairs to a file's content. The first word of each key is the name of the format."""
