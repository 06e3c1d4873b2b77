"""Punctuating one hour and ten hours of subtitles, against a bert-base token classifier on the same words."""

import argparse
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

import torch
import transformers
from processes import SEQTAG_COMMAND, measure_command
from timing import measure_median_seconds, print_header, print_row

import seqtag
from seqtag.text.marks import find_words

CUE_WORDS = 8
WINDOW_WORDS = 200


def build_subtitles(words):
    """Return an SRT file with one cue of `CUE_WORDS` words every three seconds."""
    cues = []
    for index, start in enumerate(range(0, len(words), CUE_WORDS)):
        times = [f"{datetime.min + timedelta(seconds=3 * each):%H:%M:%S},000" for each in (index, index + 1)]
        cues.append(f"{index + 1}\n{' --> '.join(times)}\n{' '.join(words[start : start + CUE_WORDS])}\n\n")
    return "".join(cues)


def measure_classifier_seconds(name, words):
    """Time only tokenization and the forward pass, on batches of windows that do not overlap."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForTokenClassification.from_pretrained(name).eval()
    texts = [" ".join(words[start : start + WINDOW_WORDS]) for start in range(0, len(words), WINDOW_WORDS)]

    @torch.inference_mode()
    def classify_texts(texts):
        for start in range(0, len(texts), 8):
            model(**tokenizer(texts[start : start + 8], padding=True, return_tensors="pt")).logits.argmax(-1)

    classify_texts(texts[:1])
    return measure_median_seconds(lambda: classify_texts(texts))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a run of task=punct")
    parser.add_argument("prose", type=Path, help="a text of 100,000 words or more")
    parser.add_argument("--hour-words", type=int, default=10_000)
    parser.add_argument("--peer", default="dslim/bert-base-NER")
    arguments = parser.parse_args()

    text = arguments.prose.read_text()[: 100 * arguments.hour_words].lower()
    words = [text[start:end] for start, end in find_words(text)]
    peer_rate = arguments.hour_words / measure_classifier_seconds(arguments.peer, words[: arguments.hour_words])
    print(f"{arguments.peer}: {peer_rate:,.0f} words/s\n")
    print_header("Words", "Words/s", "Against bert-base", "Command, seconds", "Command, peak memory")
    for word_count in (arguments.hour_words, 10 * arguments.hour_words):
        content = build_subtitles(words[:word_count])
        tagger = seqtag.load(arguments.model)  # A new tagger has no cached words.
        tagger.warm_up()
        seconds = measure_median_seconds(
            lambda tagger=tagger, content=content: tagger.punctuate_subtitles(content), 1e-3
        )
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "talk.srt")
            path.write_text(content)
            command_seconds, gigabytes = measure_command([*SEQTAG_COMMAND, "predict", arguments.model, path])
        rate = word_count / seconds
        print_row(
            f"{word_count:,}",
            f"{rate:,.0f}",
            f"{rate / peer_rate:.1f}x",
            f"{command_seconds:.1f}",
            f"{gigabytes:.2f} GB",
        )


if __name__ == "__main__":
    main()
