"""Each token model's training speed on its own corpus, compared with a plain PyTorch version of the same sizes."""

import argparse
import tempfile
from pathlib import Path

import msgspec
import yaml
from plain import time_plain_training
from timing import print_header, print_row

import seqtag
from seqtag.core.records import flatten_sentences
from seqtag.core.schemes import BIO, BIOES, PER_TOKEN
from seqtag.data.config import DataConfig, TaskConfig
from seqtag.data.corpus import load_corpus
from seqtag.tasks.task import get_task
from seqtag.training.lightning.examples import split_long_sentence

RUNS = [
    ("ner", "bilstm_softmax", "conll2003"),
    ("zh_ner", "bilstm_crf", "peoples-daily"),
    ("slu", "multi_attention", "media"),
    ("punct", "punct_attentive", "ted"),
    ("cumsum", "bilstm_crf", None),
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the parent directory of the corpus directories")
    parser.add_argument("--seconds", type=int, default=12, help="the training time of each implementation")
    arguments = parser.parse_args()

    print_header("Task", "Model", "Tokens/s", "Plain", "Ratio")
    for task, model, corpus in RUNS:
        directory = corpus and str(arguments.data / corpus)
        with tempfile.TemporaryDirectory() as temporary_directory:
            # The plain models have no document memory and no auxiliary loss.
            baseline_overrides = "model.context=0", "trainer.word_prediction=0", "trainer.enable_progress_bar=false"
            time_limit = f"trainer.max_time='00:00:{arguments.seconds // 60:02}:{arguments.seconds % 60:02}'"
            run = seqtag.train(
                f"task={task}",
                f"model={model}",
                f"data.dir={directory or 'null'}",
                f"run_dir={temporary_directory}",
                time_limit,
                *(["embedder=subword"] if corpus else []),  # The plain models have frozen static vectors too.
                *baseline_overrides,
            )
            config = yaml.safe_load((run.run_dir / "config.yaml").read_text())
        architecture = config["model"]
        task_definition = get_task(msgspec.convert(config["task"], TaskConfig))
        full_sentences = flatten_sentences(load_corpus(task_definition, DataConfig(dir=directory)).train)
        sentences = [
            part for sentence in full_sentences for part in split_long_sentence(sentence, architecture["window"])
        ][: 1500 if task_definition.is_stream else 8000]
        scheme = PER_TOKEN if task_definition.per_token else BIO if architecture["scheme"] == "bio" else BIOES
        token_count, seconds = time_plain_training(
            architecture, sentences, scheme, numeric=corpus is None, max_seconds=arguments.seconds
        )
        seqtag_rate = run.metrics["train_tokens_per_second"]
        print_row(
            task,
            model,
            f"{seqtag_rate:,.0f}",
            f"{token_count / seconds:,.0f}",
            f"{seqtag_rate * seconds / token_count:.1f}x",
        )


if __name__ == "__main__":
    main()
