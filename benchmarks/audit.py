"""`seqtag audit` on 1,000 sentences of which 50 are corrupted, against cleanlab on the same probabilities.

It needs `pip install cleanlab`. The out-of-fold probabilities are kept in the output directory, and a rerun reads them.
"""

import argparse
import json
import pickle
import time
from pathlib import Path

import numpy as np
from corruption import KINDS, corrupt_sentences
from samples import CORPORA, build_records, sample_sentences
from timing import print_header, print_row

import seqtag
from seqtag.core.records import flatten_sentences
from seqtag.core.schemes import BIO
from seqtag.reports.label_errors import MIN_PROBABILITY, rank_records
from seqtag.training.model_factory import build_model_config
from seqtag.training.out_of_fold import compose_fold_config, predict_out_of_fold
from seqtag.training.resource_cache import ResourceCache

SENTENCE_COUNT = 1000
ERROR_COUNT = 50
REVIEWED_COUNT = 100


def predict_sentences(sentences, path, settings):
    """Write `sentences` to `path`, and return its documents, predictions and architecture, and the CPU seconds."""
    cache_path = path.with_suffix(".pickle")
    if not cache_path.is_file():
        path.write_text("".join(json.dumps(record) + "\n" for record in build_records(sentences)))
        start = time.process_time()
        config = compose_fold_config(str(path), settings)
        corpus = ResourceCache().get_corpus(config)
        model_config = build_model_config(config, corpus)
        predictions = list(predict_out_of_fold(config, model_config, corpus, MIN_PROBABILITY))
        rank_records(corpus.train, predictions, model_config.model)
        cache_path.write_bytes(
            pickle.dumps((corpus.train, predictions, model_config.model, time.process_time() - start))
        )
    return pickle.loads(cache_path.read_bytes())


def rank_with_cleanlab(predictions):
    """Return the indices of the predictions in cleanlab's order, from the tag marginals that the spans imply."""
    from cleanlab.token_classification.rank import get_label_quality_scores

    labels = sorted({mention.label for sentence, _ in predictions for mention in sentence.mentions})
    tag_ids = {tag: index for index, tag in enumerate(BIO.list_tags(labels))}
    given_tags = []
    marginals = []
    for sentence, alternatives in predictions:
        given_tags.append([tag_ids[tag] for tag in BIO.encode_mentions(sentence.mentions, len(sentence.tokens))])
        probabilities = np.zeros((len(sentence.tokens), len(tag_ids)))
        for (start, end, label), probability in alternatives:
            probabilities[start, tag_ids[f"B-{label}"]] += probability
            probabilities[start + 1 : end, tag_ids[f"I-{label}"]] += probability
        probabilities[:, tag_ids["O"]] = 1 - probabilities.sum(1)
        marginals.append(probabilities.clip(0, 1))
    return np.argsort(get_label_quality_scores(given_tags, marginals)[0], kind="stable")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the parent directory of the corpus directories")
    parser.add_argument("output", type=Path, help="a directory for the probabilities")
    parser.add_argument("settings", nargs="*", help="Hydra overrides")
    parser.add_argument("--corpora", default=",".join(CORPORA))
    parser.add_argument("--kinds", default=",".join(KINDS))
    parser.add_argument("--seed", type=int, default=2, help="of the sample and the errors; 0 and 1 are for tuning")
    parser.add_argument("--time", action="store_true", help="also time one training per corpus")
    arguments = parser.parse_intermixed_args()
    arguments.output.mkdir(parents=True, exist_ok=True)

    print_header("Corpus", "Error", f"In the first {REVIEWED_COUNT}", "cleanlab", "With the exact fix", "CPU seconds")
    for corpus in arguments.corpora.split(","):
        sentences = sample_sentences(arguments.data, corpus, "train", SENTENCE_COUNT, arguments.seed)
        for kind in arguments.kinds.split(","):
            corrupted, edits = corrupt_sentences(sentences, kind, ERROR_COUNT, arguments.seed)
            path = arguments.output / f"{corpus}-{kind}-{arguments.seed}.jsonl"
            documents, predictions, model, seconds = predict_sentences(corrupted, path, arguments.settings)
            indices = {id(sentence): index for index, sentence in enumerate(flatten_sentences(documents))}
            fixes = {
                indices[id(record.document.sentences[0])]: [(fix.suggested, fix.annotated) for fix in record.fixes]
                for record in rank_records(documents, predictions, model)[:REVIEWED_COUNT]
            }
            peer_indices = {
                indices[id(predictions[row][0])] for row in rank_with_cleanlab(predictions)[:REVIEWED_COUNT]
            }
            counts = (
                len(edits.keys() & fixes),
                len(edits.keys() & peer_indices),
                sum(edit in fixes.get(index, ()) for index, edit in edits.items()),
            )
            print_row(corpus, kind, *(f"{count / ERROR_COUNT:.0%}" for count in counts), f"{seconds:.0f}")
        if arguments.time:
            start = time.process_time()
            run_directory = arguments.output / f"{corpus}-{time.time_ns()}"
            seqtag.train(f"data.train={path}", f"run_dir={run_directory}", *arguments.settings)
            print_row(corpus, "one training", "", "", "", f"{time.process_time() - start:.0f}")


if __name__ == "__main__":
    main()
