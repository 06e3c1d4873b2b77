"""The median latency of one utterance, with its intent and slots, against a bert-base classifier and spaCy's NER."""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path

import torch
import transformers
from processes import run_peer
from timing import print_header, print_row

import seqtag

CLASSIFIER = "google-bert/bert-base-uncased"


def measure_latency(predict, texts):
    """Return the median duration of `predict` in seconds. Each text is read once, so no cache can hold its result."""
    predict("a first call")
    durations = []
    for text in texts:
        start = time.perf_counter()
        predict(text)
        durations.append(time.perf_counter() - start)
    return statistics.median(durations)


def load_classifier():
    """Return a function that classifies one text. Its head is untrained, which does not change its speed."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(CLASSIFIER)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(CLASSIFIER).eval()
    return torch.inference_mode()(lambda text: int(model(**tokenizer(text, return_tensors="pt")).logits.argmax()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("utterances", type=Path, help="one utterance per line, such as atis/test/seq.in")
    parser.add_argument("runs", nargs="+", help="runs of task=slu with intents, such as the default and recipe=fast")
    parser.add_argument("--count", type=int, default=300, help="the number of distinct utterances")
    parser.add_argument("--peers", help="the Python interpreter of the environment with requirements.txt installed")
    parser.add_argument("--spacy", default="en_core_web_sm", help="the name or the directory of spaCy's model")
    arguments = parser.parse_args()

    texts = list(dict.fromkeys(arguments.utterances.read_text().splitlines()))[: arguments.count]
    latencies = {run: measure_latency(seqtag.load(run), texts) for run in arguments.runs}
    latencies[CLASSIFIER] = measure_latency(load_classifier(), texts)
    if arguments.peers:
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "texts.json")
            path.write_text(json.dumps(texts))
            latencies["spaCy's NER"] = run_peer(arguments.peers, "spacy_tagging", path, arguments.spacy)["latency"]
    print_header("Model", "Median latency", "Relative to bert-base")
    for name, seconds in latencies.items():
        print_row(name, f"{1000 * seconds:.2f} ms", f"{seconds / latencies[CLASSIFIER]:.3f}")


if __name__ == "__main__":
    main()
