"""Students of `recipe=fast`: of a teacher that the run trains, and of a Hugging Face model without annotations."""

import argparse
import json
import random
from pathlib import Path

import transformers
from conll import detokenize_sentences, read_split
from processes import run_training
from timing import measure_median_seconds, print_header, print_row

import seqtag
from seqtag.core.records import flatten_sentences
from seqtag.core.schemes import BIO
from seqtag.data.formats.columns import format_sentence

TEACHER = "dslim/bert-base-NER"


def write_sentences(path, sentences, *, with_labels):
    """Write a column file in which each sentence is a document. Without labels, every tag is O."""
    rows = (
        format_sentence(item.tokens, BIO.encode_mentions(item.mentions if with_labels else (), len(item.tokens)))
        for item in sentences
    )
    path.write_text("".join(rows), encoding="utf-8")
    return path


def train_student(run_directory, *overrides):
    """Return the metrics of a run of `recipe=fast`. A finished run is reused, and an unfinished one is resumed."""
    if (run_directory / "metrics.json").is_file():
        return json.loads((run_directory / "metrics.json").read_text())
    return run_training(run_directory, "recipe=fast", f"resume={run_directory}", *overrides)


def measure_speed(run_directory, texts, token_count):
    """Return the tokens per second of a run's model on raw texts, which it has not cached."""
    tagger = seqtag.load(run_directory)
    tagger.predict(["A first call."])
    return token_count / measure_median_seconds(lambda: tagger.predict(texts), budget_seconds=1e-6)


def measure_pipeline_speed(sentences):
    """Return the tokens per second of the teacher's pipeline on sorted, batched sentences."""
    pipeline = transformers.pipeline("ner", TEACHER, aggregation_strategy="simple", device="cpu")
    texts = [detokenize_sentences([sentence])[0] for sentence in sentences]
    texts.sort(key=lambda text: len(pipeline.tokenizer.tokenize(text)))
    pipeline(texts[:8])
    seconds = measure_median_seconds(lambda: pipeline(texts, batch_size=32))
    return sum(len(sentence.tokens) for sentence in sentences) / seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the parent directory of conll2003 and news")
    parser.add_argument("output", type=Path, help="the directory for the runs; finished ones are reused")
    parser.add_argument("--rows", default="own,gold,conll,news", help="gold is the baseline, with no teacher")
    parser.add_argument("--samples", type=int, default=3, help="the number of annotated samples for the row own")
    parser.add_argument("--every", type=int, default=1, help="use every nth CoNLL sentence, for a trial")
    parser.add_argument("--override", action="append", default=[], help="a setting of every student")
    arguments = parser.parse_args()

    output = arguments.output.absolute()
    output.mkdir(parents=True, exist_ok=True)
    train, test = (
        flatten_sentences(read_split(arguments.data / "conll2003", name))[:: arguments.every]
        for name in ("eng.train", "eng.testb")
    )
    test_override = f"data.test={write_sentences(output / 'test.txt', test, with_labels=True)}"
    runs = {
        "gold": [f"data.train={write_sentences(output / 'gold.txt', train, with_labels=True)}", test_override],
        "conll": [
            f"teacher=hf://{TEACHER}",
            f"data.unlabelled={write_sentences(output / 'text.txt', train, with_labels=False)}",
            test_override,
        ],
        "news": [f"teacher=hf://{TEACHER}", f"data.unlabelled={arguments.data / 'news/ag-news.txt'}"],
    }
    annotated_count = 1000 // arguments.every
    for sample in range(arguments.samples):
        shuffled = random.Random(sample).sample(train, len(train))
        annotated = write_sentences(output / f"train_{sample}.txt", shuffled[:annotated_count], with_labels=True)
        text = write_sentences(output / f"text_{sample}.txt", shuffled[annotated_count:], with_labels=False)
        runs[f"own_{sample}"] = [f"data.train={annotated}", f"data.unlabelled={text}", test_override]

    texts = [detokenize_sentences([sentence])[0] for sentence in test]
    token_count = sum(len(sentence.tokens) for sentence in test)
    pipeline_speed = measure_pipeline_speed(test[::8])
    print(f"The pipeline of {TEACHER}: {pipeline_speed:,.0f} tokens/s")
    print_header("Run", "Test F1", "Teacher's test F1", "Agreement", "Tokens/s", "Against the pipeline")
    for name, overrides in runs.items():
        if name.partition("_")[0] in arguments.rows.split(","):
            metrics = train_student(output / name, *overrides, *arguments.override)
            splits = (metrics.get("test"), metrics.get("teacher", {}).get("test"), metrics.get("agreement"))
            scores = (f"{100 * split['f1']:.1f}" if split else "" for split in splits)
            speed = measure_speed(output / name, texts, token_count)
            print_row(name, *scores, f"{speed:,.0f}", f"{speed / pipeline_speed:.0f}x")


if __name__ == "__main__":
    main()
