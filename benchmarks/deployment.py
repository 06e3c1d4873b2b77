"""Tagging raw text through each interface, compared with spaCy's NER and CRFsuite.

The text is the test sets of CoNLL-2003, WNUT-17 and UD EWT, one sentence per text. Every pass has a cold word cache.
"""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from conll import detokenize_sentences
from load import get_resident_gigabytes, measure_request_rate, start_server
from processes import BENCHMARKS_DIRECTORY, PEER_ENVIRONMENT, SEQTAG_COMMAND, measure_command, run_peer
from timing import print_header, print_row

import seqtag
from seqtag.core.records import flatten_sentences
from seqtag.data.annotations import read_annotations
from seqtag.data.formats.protocol import ReadRequest
from seqtag.inference.onnx_backend import OnnxBackend

TEST_SETS = ("conll2003/eng.testb", "wnut17/emerging.test.annotated", "ud-ewt/en_ewt-ud-test.conllu")


def read_test_texts(data_directory):
    """Return the test sentences as raw texts, and their total token count."""
    sentences = [
        sentence
        for path in TEST_SETS
        for sentence in flatten_sentences(read_annotations(data_directory / path, ReadRequest()).documents)
    ]
    return [detokenize_sentences([sentence])[0] for sentence in sentences], sum(
        len(sentence.tokens) for sentence in sentences
    )


def load_cold_tagger(model):
    """Return a warmed-up tagger whose word caches are empty."""
    tagger = seqtag.load(model)
    tagger.warm_up()
    return tagger


def time_call(function, *arguments):
    """Return the duration of `function(*arguments)` in seconds."""
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def read_spans(tagger, texts):
    return [(span.label, span.text, span.score) for prediction in tagger.predict(texts) for span in prediction.spans]


def measure_pass_seconds(model, texts, passes=2):
    """Return the duration of the fastest pass, as `peers.py` does."""
    return min(time_call(read_spans, load_cold_tagger(model), texts) for _ in range(passes))


def measure_median_latency(model, texts):
    tagger = load_cold_tagger(model)
    return statistics.median(time_call(tagger, text) for text in texts)


def measure_model(model, texts):
    """Return the seconds of one pass, those of one pass on one thread, and the median latency of one text."""
    # A model without a word cache takes time in proportion to its input, so a sample of the texts is enough.
    sample = texts if seqtag.load(model).model_config.embedder.traits.reads_words else texts[::10]
    scale = sum(map(len, texts)) / sum(map(len, sample))
    seconds = scale * measure_pass_seconds(model, sample)
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    single_thread_seconds = scale * measure_pass_seconds(model, sample)
    torch.set_num_threads(thread_count)
    return seconds, single_thread_seconds, measure_median_latency(model, sample)


def measure_peers(arguments, texts_path):
    """Return the values of `measure_model` for each peer."""
    spacy = run_peer(arguments.peers, "spacy_tagging", texts_path, arguments.spacy)
    single_thread = run_peer(arguments.peers, "spacy_tagging", texts_path, arguments.spacy, OMP_NUM_THREADS="1")
    crfsuite = run_peer(arguments.peers, "crfsuite_tagging", texts_path, arguments.data / "conll2003")
    return {
        "spaCy": (spacy["seconds"], single_thread["seconds"], spacy["latency"]),
        "CRFsuite": (crfsuite["seconds"], crfsuite["seconds"], crfsuite["latency"]),
    }


def benchmark_python(arguments, texts, token_count, temporary_directory):
    (path := temporary_directory / "texts.json").write_text(json.dumps(texts))
    models = arguments.model, arguments.fast, *arguments.others
    # A shared host's speed drifts within minutes, so every system runs in each round, and keeps its shortest time.
    rounds = [
        measure_peers(arguments, path) | {model: measure_model(model, texts) for model in models}
        for _ in range(arguments.rounds)
    ]
    shortest_times = {name: np.min([times[name] for times in rounds], axis=0) for name in rounds[0]}
    spacy_seconds, spacy_single_thread_seconds, spacy_latency = shortest_times["spaCy"]
    print_header("Model", "Tokens/s", "spaCy", "Each round", "One thread", "spaCy", "One sentence", "spaCy")
    for name, (seconds, single_thread_seconds, latency) in shortest_times.items():
        print_row(
            name,
            *(f"{token_count / seconds:,.0f}", f"{spacy_seconds / seconds:.2f}x"),
            ", ".join(f"{times['spaCy'][0] / times[name][0]:.2f}" for times in rounds),
            f"{token_count / single_thread_seconds:,.0f}",
            f"{spacy_single_thread_seconds / single_thread_seconds:.2f}x",
            *(f"{1e3 * latency:.2f} ms", f"{latency / spacy_latency:.2f}"),
        )


def benchmark_command(arguments, texts, token_count, temporary_directory):
    print_header("Tokens", "Command, tokens/s", "Excluding startup", "Python", "Peak memory")
    startup_seconds, _ = measure_command([*SEQTAG_COMMAND, "predict", arguments.model, "--text", texts[0]])
    for copy_count in (3, 30):
        (path := temporary_directory / "texts.txt").write_text("\n".join(texts * copy_count))
        seconds, gigabytes = measure_command(
            [*SEQTAG_COMMAND, "predict", arguments.model, path, "--output-format", "jsonl"]
        )
        times = seconds, seconds - startup_seconds, measure_pass_seconds(arguments.model, texts * copy_count, passes=1)
        print_row(
            f"{copy_count * token_count:,}",
            *(f"{copy_count * token_count / duration:,.0f}" for duration in times),
            f"{gigabytes:.2f} GB",
        )


def benchmark_first_result(arguments, texts, _, temporary_directory):
    spacy_script = f"import spacy; spacy.load({arguments.spacy!r}, enable=['ner'])({texts[0]!r})"
    seconds = statistics.median(measure_command([arguments.peers, "-c", spacy_script])[0] for _ in range(3))
    print(f"First result, spaCy: {seconds:.2f} s")
    for index, model in enumerate((arguments.model, *arguments.others)):
        empty_cache = ["env", f"NUMBA_CACHE_DIR={temporary_directory / f'kernels_{index}'}"]
        command = [*empty_cache, *SEQTAG_COMMAND, "predict", model, "--text", texts[0]]
        first_seconds, *seconds = (measure_command(command)[0] for _ in range(4))
        print(f"First result, {model}: {statistics.median(seconds):.2f} s; with compilation, {first_seconds:.1f} s")


def benchmark_export(arguments, texts, token_count, temporary_directory):
    measure_command([*SEQTAG_COMMAND, "export", arguments.model, directory := temporary_directory / "onnx"])
    graph_tagger = seqtag.Tagger(OnnxBackend(directory))
    graph_tagger.warm_up()
    times = [measure_pass_seconds(model, texts) for model in (arguments.model, directory)]
    print_header("Tokens/s: the model", "Its export", "The export's graph on ONNX Runtime")
    print_row(*(f"{token_count / seconds:,.0f}" for seconds in (*times, time_call(read_spans, graph_tagger, texts))))


def benchmark_http(arguments, texts, *_):
    with start_server(
        [arguments.peers, BENCHMARKS_DIRECTORY / "peers.py", "spacy_server", arguments.spacy], PEER_ENVIRONMENT
    ) as (_, port):
        spacy_rate = measure_request_rate(port, [[text] for text in texts[::4]], 32)
    with start_server([*SEQTAG_COMMAND, "serve", arguments.model, "--port"]) as (process, port):
        seqtag_rate = measure_request_rate(port, [[text] for text in texts[::4]], 32)
        ratio = seqtag_rate / spacy_rate
        print(f"HTTP, 32 clients: {seqtag_rate:,.0f} requests/s. spaCy: {spacy_rate:,.0f}, {ratio:.1f}x.")
        for first_index in range(0, 100_000, 20_000):
            new_words = [
                [f"Mr Zq{index} flew from x{index}y to New{index:x}."]
                for index in range(first_index, first_index + 20_000)
            ]
            rate = measure_request_rate(port, new_words, 32)
            gigabytes = get_resident_gigabytes(process)
            print(f"After {first_index + 20_000:,} requests of new words: {gigabytes:.3f} GB, {rate:,.0f}/s")


def main():
    benchmarks = {
        "in_python": benchmark_python,
        "by_command": benchmark_command,
        "first_result": benchmark_first_result,
        "as_export": benchmark_export,
        "over_http": benchmark_http,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the parent directory of the corpus directories")
    parser.add_argument("model", help="a run of embedder=subword")
    parser.add_argument("fast", help="a run of recipe=fast")
    parser.add_argument(
        "--peers", required=True, help="the Python interpreter of the environment with requirements.txt installed"
    )
    parser.add_argument("--spacy", default="en_core_web_sm", help="the spaCy model's name or directory")
    parser.add_argument("--others", nargs="*", default=[], help="further runs, for in_python and first_result")
    parser.add_argument("--rounds", type=int, default=3, help="the number of rounds of in_python")
    parser.add_argument("--only", nargs="+", choices=list(benchmarks), default=list(benchmarks))
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as temporary_directory:
        for name in arguments.only:
            benchmarks[name](arguments, *read_test_texts(arguments.data), Path(temporary_directory))


if __name__ == "__main__":
    main()
