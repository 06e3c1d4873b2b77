"""CPU time that phrase rules add to tagging, beside spaCy's EntityRuler. It needs the `spacy` extra."""

import argparse
import copy
import gc
import random
import time
from itertools import pairwise
from pathlib import Path

import spacy
from timing import print_header, print_row

import seqtag
from seqtag.core.garbage_collection import pause_garbage_collector
from seqtag.inference.inputs import read_input
from seqtag.inference.rules import RuleSet


def generate_phrases(texts, phrase_count, matching_count):
    """Return distinct phrases of capitalized words of `texts`, of which `matching_count` are taken from the texts."""
    generator = random.Random(0)
    word_lists = [text.split() for text in texts]
    words = sorted({word for word_list in word_lists for word in word_list if word.istitle() and word.isalpha()})
    vocabulary = set(words)
    bigrams = sorted(
        {" ".join(pair) for word_list in word_lists for pair in pairwise(word_list) if vocabulary.issuperset(pair)}
    )
    phrases = set(generator.sample(bigrams, min(matching_count, len(bigrams))))
    while len(phrases) < phrase_count:
        phrases.add(" ".join(generator.choices(words, k=generator.randint(2, 4))))
    return sorted(phrases)


def measure_cpu_seconds(function, repeat_count=1):
    """Return the least CPU time of `repeat_count` calls, and the last result."""
    durations = []
    for _ in range(repeat_count):
        result = None  # Freeing the previous result is not timed.
        gc.freeze()
        start = time.process_time()
        result = function()
        durations.append(time.process_time() - start)
    return min(durations), result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a model of recipe=fast; run with OMP_NUM_THREADS=1")
    parser.add_argument("texts", type=Path, help="a file with one text per line")
    parser.add_argument("--lines", type=int, default=3000)
    parser.add_argument("--phrases", type=int, default=100_000)
    parser.add_argument("--matching", type=int, default=2000, help="the number of phrases that occur in the texts")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    texts = [line for line in arguments.texts.read_text().splitlines() if line.strip()][: arguments.lines]
    word_count = sum(len(text.split()) for text in texts)
    phrases = generate_phrases(texts, arguments.phrases, arguments.matching)
    rules = [{"label": "RULE", "pattern": phrase} for phrase in phrases]

    tagger = seqtag.load(arguments.model)
    tagger.warm_up()
    inputs = [read_input(text, tagger.model_config) for text in texts]
    model_seconds, predictions = measure_cpu_seconds(lambda: tagger.predict(texts), arguments.repeats)
    build_seconds, rule_set = measure_cpu_seconds(lambda: RuleSet([rules]))

    prediction_copies = [copy.deepcopy(predictions) for _ in range(arguments.repeats)]

    # The rules' step is timed alone, because the difference between two tagging runs is within their noise.
    def apply_rules():
        merged = prediction_copies.pop()
        with pause_garbage_collector():
            rule_set.apply_rules(merged, inputs, nested=False)
        return merged

    rule_seconds, merged = measure_cpu_seconds(apply_rules, arguments.repeats)
    match_count = sum(span.label == "RULE" for prediction in merged for span in prediction.spans)

    nlp = spacy.blank("en")
    ruler = nlp.add_pipe("entity_ruler")
    spacy_build_seconds, _ = measure_cpu_seconds(lambda: ruler.add_patterns(rules))
    tokenizer_seconds, _ = measure_cpu_seconds(lambda: list(map(nlp.make_doc, texts)), arguments.repeats)
    copies = [list(map(nlp.make_doc, texts)) for _ in range(arguments.repeats)]
    ruler_seconds, docs = measure_cpu_seconds(lambda: list(map(ruler, copies.pop())), arguments.repeats)
    spacy_match_count = sum(len(doc.ents) for doc in docs)

    print(f"{len(rules):,} phrases; {word_count:,} words; the model tags {word_count / model_seconds:,.0f} words/s\n")
    print_header("Step", "Loading, s", "Words/s", "Share of the model's time", "Matches")
    for name, loading_seconds, seconds, count in (
        ("seqtag's rules, from raw text", build_seconds, rule_seconds, match_count),
        ("EntityRuler, on tokenized documents", spacy_build_seconds, ruler_seconds, spacy_match_count),
        ("EntityRuler, from raw text", spacy_build_seconds, tokenizer_seconds + ruler_seconds, spacy_match_count),
    ):
        print_row(
            name, f"{loading_seconds:.1f}", f"{word_count / seconds:,.0f}", f"{seconds / model_seconds:.1%}", count
        )


if __name__ == "__main__":
    main()
