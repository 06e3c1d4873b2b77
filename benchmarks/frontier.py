"""F1 against speed on CoNLL-2003's test set as raw text, as a table and the README's plot.

seqtag receives entire documents, one sentence per line. The peers use no document context, and receive sentences.
"""

import argparse
import json
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import transformers
from conll import detokenize_sentences, read_split
from deployment import load_cold_tagger, time_call
from processes import run_peer
from raw_text import compute_span_f1, score_raw_text
from timing import print_header, print_row

from seqtag.core.records import flatten_sentences


def evaluate_seqtag(model, documents):
    examples = [detokenize_sentences(document.sentences, "\n") for document in documents]
    scores = []
    times = []
    while len(times) < 5 and sum(times) < 10:
        times.append(time_call(lambda tagger: scores.append(score_raw_text(tagger, examples)), load_cold_tagger(model)))
    return scores[0], sorted(times)[len(times) // 2]


def evaluate_pipeline(examples):
    pipeline = transformers.pipeline("ner", "dslim/bert-base-NER", aggregation_strategy="first", device="cpu")
    examples = sorted(examples, key=lambda pair: len(pipeline.tokenizer.tokenize(pair[0])))
    predictions = []
    seconds = time_call(lambda: predictions.extend(pipeline([text for text, _ in examples], batch_size=32)))
    return compute_span_f1(
        [{(entity["start"], entity["end"], entity["entity_group"]) for entity in entities} for entities in predictions],
        examples,
    ), seconds


def plot_frontier(seqtag_results, peer_results, spacy_rate, path):
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "seqtag"})
    figure, axes = plt.subplots(figsize=(7, 3.6), layout="constrained")
    for points, color, legend in ((seqtag_results, "tab:blue", "seqtag"), (peer_results, "tab:gray", "others")):
        axes.scatter(*zip(*((rate, f1) for f1, rate in points.values()), strict=True), color=color, label=legend)
        for name, (f1, rate) in points.items():
            is_below_neighbor = any(
                0 < other_f1 - f1 < 0.7 and 0.5 < other_rate / rate < 2 for other_f1, other_rate in points.values()
            )
            offset, alignment = ((-6, -5), "right") if is_below_neighbor else ((6, -3), "left")
            axes.annotate(name, (rate, f1), offset, textcoords="offset points", fontsize=9, ha=alignment)
    axes.axvline(spacy_rate, color="tab:gray", linestyle=":", label="speed of spaCy's en_core_web_sm")
    axes.set(xscale="log", xlabel="tokens/s on two CPU cores", ylabel="CoNLL-2003 F1 from raw text")
    axes.margins(x=0.18, y=0.08)
    axes.legend(loc="lower left", frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the CoNLL-2003 directory")
    parser.add_argument("plot", type=Path, help="the image file to write")
    parser.add_argument("models", nargs="+", metavar="NAME=RUN")
    parser.add_argument(
        "--peers", required=True, help="the Python interpreter of the environment with requirements.txt installed"
    )
    parser.add_argument("--spacy", default="en_core_web_sm", help="the spaCy model's name or directory")
    arguments = parser.parse_args()

    documents = read_split(arguments.data, "eng.testb")
    examples = [detokenize_sentences([sentence]) for sentence in flatten_sentences(documents)]
    token_count = sum(len(sentence.tokens) for sentence in flatten_sentences(documents))
    with tempfile.TemporaryDirectory() as temporary_directory:
        (texts := Path(temporary_directory, "texts.json")).write_text(json.dumps([text for text, _ in examples]))
        spacy_rate = token_count / run_peer(arguments.peers, "spacy_tagging", texts, arguments.spacy)["seconds"]
        crfsuite = run_peer(arguments.peers, "crfsuite_tagging", texts, arguments.data)
    seqtag_results = {
        name: evaluate_seqtag(run, documents) for name, run in (model.rsplit("=", 1) for model in arguments.models)
    }
    peer_results = {
        "Hugging Face pipeline, bert-base": evaluate_pipeline(examples),
        "CRFsuite": (
            compute_span_f1([set(map(tuple, spans)) for spans in crfsuite["spans"]], examples),
            crfsuite["seconds"],
        ),
    }
    seqtag_results, peer_results = (
        {name: (100 * f1, token_count / seconds) for name, (f1, seconds) in results.items()}
        for results in (seqtag_results, peer_results)
    )
    print_header("Model", "F1", "Tokens/s", "Against spaCy")
    for name, (f1, rate) in (seqtag_results | peer_results).items():
        print_row(name, f"{f1:.2f}", f"{rate:,.0f}", f"{rate / spacy_rate:.2f}x")
    plot_frontier(seqtag_results, peer_results, spacy_rate, arguments.plot)


if __name__ == "__main__":
    main()
