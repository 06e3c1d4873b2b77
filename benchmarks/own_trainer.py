"""A user's own `Trainer(max_epochs=N)` beside `seqtag.train`: dev F1 and training speed."""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import mean

from timing import print_header, print_row

import seqtag
from seqtag import build_modules  # Imports torch before Lightning does, with seqtag's OpenMP settings.

# isort: split
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import ModelCheckpoint

from seqtag.training.lightning.progress import EpochReporter


def measure_command(overrides, epoch_count, output_directory):
    """Return the best dev F1, the tokens per second and the seconds of a run's training."""
    metrics = seqtag.train(*overrides, f"trainer.max_epochs={epoch_count}", f"run_dir={output_directory}").metrics
    return metrics["dev"]["f1"], metrics["train_tokens_per_second"], metrics["train_seconds"]


def measure_own_trainer(overrides, epoch_count, output_directory):
    """Return the same figures for a Trainer with Lightning's default logger, progress bar and sanity check."""
    module, data_module = build_modules(*overrides)
    reporter = EpochReporter(is_visible=False)  # The same clock as the command's.
    checkpoint = ModelCheckpoint(monitor="dev_f1", mode="max")
    trainer = Trainer(max_epochs=epoch_count, callbacks=[reporter, checkpoint], default_root_dir=output_directory)
    start_time = time.perf_counter()
    trainer.fit(module, data_module)
    return float(checkpoint.best_model_score), reporter.tokens_per_second, time.perf_counter() - start_time


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a corpus directory, such as that of CoNLL-2003")
    parser.add_argument("overrides", nargs="*", help="further settings for both, such as embedder=scratch")
    parser.add_argument("--epochs", type=int, default=5, help="max_epochs of both")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1], help="the figures are means over these seeds")
    arguments = parser.parse_args()

    measurements = {"seqtag.train": measure_command, "own Trainer": measure_own_trainer}
    results = {name: [] for name in measurements}
    for seed in arguments.seeds:
        overrides = [f"data.dir={arguments.data}", f"seed={seed}", *arguments.overrides]
        for name, measure_training in measurements.items():
            with tempfile.TemporaryDirectory() as output_directory:
                results[name].append(measure_training(overrides, arguments.epochs, output_directory))

    means = {name: [mean(column) for column in zip(*rows, strict=True)] for name, rows in results.items()}
    command_rate = means["seqtag.train"][1]
    print_header("Trained by", "Dev F1", "Tokens/s", "Relative rate", "Fit")
    for name, (f1, rate, seconds) in means.items():
        print_row(name, f"{100 * f1:.2f}", f"{rate:,.0f}", f"{rate / command_rate:.0%}", f"{seconds:.0f} s")


if __name__ == "__main__":
    main()
