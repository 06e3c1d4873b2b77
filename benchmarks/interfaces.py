"""Thousands of tokens per second by model, interface and input: one sentence per call, many, or one long text."""

import argparse
import contextlib
import io
import tempfile
from pathlib import Path

from deployment import load_cold_tagger, read_test_texts, time_call
from load import measure_request_rate, start_server
from processes import SEQTAG_COMMAND
from timing import print_header, print_row

from seqtag.commands import main as run_command


def time_python_calls(model, calls):
    tagger = load_cold_tagger(model)
    return time_call(lambda: [tagger.predict(texts) for texts in calls])


def time_command(model, calls, temporary_directory):
    """Time the command in this process, excluding model loading. It is not measured for one sentence per call."""

    def time_predict(texts):
        (temporary_directory / "texts.txt").write_text("\n".join(texts))
        with contextlib.redirect_stdout(io.StringIO()):
            return time_call(
                run_command, ["predict", str(model), str(temporary_directory / "texts.txt"), "--output-format=jsonl"]
            )

    return time_predict(calls[0]) - time_predict(["a"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the parent directory of the corpus directories")
    parser.add_argument("models", nargs="+", type=Path, help="run directories")
    arguments = parser.parse_args()

    all_texts, _ = read_test_texts(arguments.data)
    sizes = ("one", "many", "long")
    print_header(
        "Model",
        *(f"{interface}: {size}" for interface in ("Python", "Export", "HTTP") for size in sizes),
        "Command: many",
        "Command: long",
    )
    for model in arguments.models:
        tagger = load_cold_tagger(model)
        texts = all_texts[:: 3 if tagger.model_config.embedder.traits.reads_words else 30]
        inputs = [[[text] for text in texts[::10]], [texts], [[" ".join(texts)]]]
        token_counts = [
            sum(len(prediction.tokens) for call in calls for prediction in tagger.predict(call)) for calls in inputs
        ]
        with tempfile.TemporaryDirectory() as temporary_directory:
            run_command(["export", str(model), str(onnx := Path(temporary_directory, "onnx"))])
            times = [time_python_calls(directory, calls) for directory in (model, onnx) for calls in inputs]
            with start_server([*SEQTAG_COMMAND, "serve", model, "--port"]) as (_, port):
                times += [len(calls) / measure_request_rate(port, calls, 1) for calls in inputs]
            times += [time_command(model, calls, Path(temporary_directory)) for calls in inputs[1:]]
        rates = (count / seconds for count, seconds in zip(token_counts * 3 + token_counts[1:], times, strict=True))
        print_row(tagger.model_config.model.name, *(f"{rate / 1000:.1f}" for rate in rates))


if __name__ == "__main__":
    main()
