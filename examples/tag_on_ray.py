"""Tag a corpus on Ray Data: reads one text per line, writes JSON Lines. Requires `pip install "ray[data]"`."""

import argparse
import json
from pathlib import Path

import ray

import seqtag


class BatchTagger:
    """A Ray actor that tags batches. Each worker deserializes its copy of the tagger once."""

    def __init__(self, tagger):
        self.tagger = tagger

    def __call__(self, batch):
        predictions = self.tagger.predict(batch["text"].tolist())
        return {**batch, "spans": [json.dumps(prediction.to_dict()["spans"]) for prediction in predictions]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a model directory or a run directory")
    parser.add_argument("texts", type=Path, help="a text file, or a directory of text files")
    parser.add_argument("out", type=Path, help="the output directory")
    parser.add_argument("--workers", type=int, default=1, help="the number of workers, each on one core")
    parser.add_argument("--address", help="the address of a Ray cluster; `local` starts one on this machine")
    arguments = parser.parse_args()

    ray.init(arguments.address, include_dashboard=False)
    ray.data.read_text(str(arguments.texts.absolute())).map_batches(
        BatchTagger,
        fn_constructor_args=[seqtag.load(arguments.model)],
        batch_size=2048,
        compute=ray.data.ActorPoolStrategy(size=arguments.workers),
    ).write_json(str(arguments.out.absolute()))


if __name__ == "__main__":
    main()
