"""CPU time of training and tagging as the number of labels grows, on a generated corpus."""

import argparse
import random
import resource
import tempfile
import time

from timing import print_header, print_row

import seqtag


def generate_sentences(sentence_count, label_count, seed):
    """Return (tokens, tags) pairs of about 15 tokens. A mention's words identify its label."""
    generator = random.Random(seed)
    sentences = []
    for _ in range(sentence_count):
        tokens = []
        tags = []
        for _ in range(generator.randint(8, 16)):
            if generator.random() < 0.75:
                tokens.append(f"word{generator.randrange(500)}")
                tags.append("O")
                continue
            label = generator.randrange(label_count)
            width = generator.randint(1, 3)
            tokens += [f"Name{label}x{index}" for index in range(width)]
            tags += [f"B-L{label}"] + [f"I-L{label}"] * (width - 1)
        sentences.append((tokens, tags))
    return sentences


def train_model(label_count, sentence_count, overrides, run_directory):
    train = generate_sentences(sentence_count, label_count, seed=0)
    dev = generate_sentences(sentence_count // 10, label_count, seed=1)
    return seqtag.train("embedder=subword", *overrides, f"run_dir={run_directory}", train=train, dev=dev)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--labels", type=int, nargs="+", default=[20, 200])
    parser.add_argument("--sentences", type=int, default=2000)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--line-tokens", type=int, default=100_000, help="the length of the line to tag; 0 for none")
    parser.add_argument("overrides", nargs="*", help="such as model=semicrf")
    arguments = parser.parse_args()
    overrides = [f"trainer.max_epochs={arguments.epochs}", *arguments.overrides]
    with tempfile.TemporaryDirectory() as directory:
        train_model(2, 40, overrides, f"{directory}/warm-up")
        print_header("Labels", "Training, CPU s", "One line, CPU s", "Peak memory of the process, MB")
        for label_count in arguments.labels:
            start = time.process_time()
            run = train_model(label_count, arguments.sentences, overrides, f"{directory}/{label_count}")
            training_seconds = time.process_time() - start
            tagger = seqtag.load(run.model_dir)
            sentences = generate_sentences(arguments.line_tokens // 8, label_count, seed=2)
            line = [token for tokens, _ in sentences for token in tokens][: arguments.line_tokens]
            start = time.process_time()
            tagger(line)
            tagging_seconds = time.process_time() - start
            peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
            print_row(label_count, f"{training_seconds:.1f}", f"{tagging_seconds:.1f}", peak_megabytes)


if __name__ == "__main__":
    main()
