"""The default recipe on CoNLL-2003 through the real command, compared with an epoch of Flair and of a plain loop."""

import argparse
from pathlib import Path

import yaml
from conll import read_split
from plain import time_plain_training
from processes import run_peer, run_training
from timing import print_header, print_row

from seqtag.core.records import flatten_sentences
from seqtag.core.schemes import BIOES


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the CoNLL-2003 directory")
    parser.add_argument("output", type=Path, help="a new directory for the runs")
    parser.add_argument(
        "--peers", required=True, help="the Python interpreter of the environment with requirements.txt installed"
    )
    parser.add_argument("--vectors", help="a vector file, for a further row")
    arguments = parser.parse_args()

    recipes = {"contextual": [], "subword": ["embedder=subword"]}
    if arguments.vectors:
        recipes["vectors"] = ["embedder=vectors", f"embedder.path={arguments.vectors}"]
    runs = {
        name: run_training(arguments.output / name, f"data.dir={arguments.data}", *overrides)
        for name, overrides in recipes.items()
    }
    architecture = yaml.safe_load((arguments.output / "subword/config.yaml").read_text())["model"]
    flair = run_peer(arguments.peers, "flair_epoch", arguments.data, architecture["hidden_size"])
    token_count, seconds = time_plain_training(
        architecture, flatten_sentences(read_split(arguments.data, "eng.train")), BIOES
    )
    rates = [flair["count"] / flair["seconds"], token_count / seconds]
    print(f"Flair: {rates[0]:,.0f} tokens/s, {flair['seconds']:.0f} s per epoch. Plain loop: {rates[1]:,.0f} tokens/s.")
    print_header("Embedder", "Dev F1", "Test F1", "Tokens/s", "Flair", "Plain", "Command", "Flair epochs", "Memory")
    for name, run in runs.items():
        rate = run["train_tokens_per_second"]
        seconds = run["wall_seconds"]
        print_row(
            name,
            *(f"{100 * run[split]['f1']:.2f}" for split in ("dev", "test")),
            f"{rate:,.0f}",
            *(f"{rate / peer:.1f}x" for peer in rates),
            f"{seconds:.0f} s",
            f"{seconds / flair['seconds']:.1f}",
            f"{run['peak_gigabytes']:.1f} GB",
        )


if __name__ == "__main__":
    main()
