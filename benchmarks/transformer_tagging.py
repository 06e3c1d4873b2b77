"""Tagging with a bert-base model, against the Hugging Face `ner` pipeline on the same sorted, batched sentences."""

import argparse
import tempfile
from pathlib import Path

import transformers
from conll import detokenize_sentences, read_split
from timing import measure_median_seconds

import seqtag
from seqtag.core.records import flatten_sentences


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the CoNLL-2003 directory")
    parser.add_argument("--every", type=int, default=4, help="use every nth test sentence")
    arguments = parser.parse_args()

    sentences = flatten_sentences(read_split(arguments.data, "eng.testb"))[:: arguments.every]
    token_count = sum(len(sentence.tokens) for sentence in sentences)
    pipeline = transformers.pipeline("ner", "dslim/bert-base-NER", aggregation_strategy="simple", device="cpu")
    texts = sorted(
        (detokenize_sentences([sentence])[0] for sentence in sentences),
        key=lambda text: len(pipeline.tokenizer.tokenize(text)),
    )
    pipeline(texts[:8])
    peer_seconds = measure_median_seconds(lambda: pipeline(texts, batch_size=32))
    print(f"pipeline: {token_count / peer_seconds:,.0f} tokens/s")
    for model in ("transformer_crf", "fsemicrf"):
        # Speed does not depend on what the model learned, so a short run on the bundled sample is enough.
        with tempfile.TemporaryDirectory() as directory:
            encoder = "embedder=transformer", "embedder.name=google-bert/bert-base-cased", "embedder.frozen=true"
            run = seqtag.train(f"model={model}", *encoder, "trainer.max_epochs=3", f"run_dir={directory}")
            tagger = seqtag.load(run.model_dir)
        tagger.predict(texts[:8])
        seqtag_seconds = measure_median_seconds(lambda tagger=tagger: tagger.predict(texts))
        print(f"{model}: {token_count / seqtag_seconds:,.0f} tokens/s, {peer_seconds / seqtag_seconds:.1f}x")


if __name__ == "__main__":
    main()
