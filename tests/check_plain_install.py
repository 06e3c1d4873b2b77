"""Train with default settings and tag raw text, in an environment with no extras. `make test-install` runs this."""

import json
import random
import subprocess
import sys
import tempfile
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

PEOPLE = ["Ada", "Grace", "Alan", "Maria", "John", "Peter", "Anna", "David"]
CITIES = ["Oslo", "Paris", "Rome", "Berlin", "Madrid", "Lisbon", "Vienna", "London"]
TEMPLATES = [
    "{PER} flew to {LOC} with the team.",
    "In {LOC}, the mayor met {PER}.",
    "It was {PER} that moved from {LOC}.",
    "The train to {LOC} left without {PER}.",
]


def generate_records(record_count):
    generator = random.Random(0)
    for _ in range(record_count):
        names = {"PER": generator.choice(PEOPLE), "LOC": generator.choice(CITIES)}
        text = generator.choice(TEMPLATES).format(**names)
        spans = [[text.index(name), text.index(name) + len(name), label] for label, name in names.items()]
        yield {"text": text, "label": spans}


def run_command(*arguments, directory):
    command = [Path(sys.executable).with_name("seqtag"), *arguments]
    return subprocess.run(command, cwd=directory, stdout=subprocess.PIPE, text=True, check=True).stdout


def main():
    assert find_spec("transformers") is None, "this environment has extras"
    with tempfile.TemporaryDirectory() as directory:
        assert run_command("--version", directory=directory) == f"seqtag {version('seqtag')}\n"
        records = "".join(json.dumps(record) + "\n" for record in generate_records(150))
        Path(directory, "export.jsonl").write_text(records)
        run_command("data.train=export.jsonl", "run_dir=run", directory=directory)
        assert json.loads(Path(directory, "run/model/model.json").read_text())["embedder"]["kind"] == "contextual"
        output = run_command("predict", "run", "--text", "Grace flew to Rome with the team.", directory=directory)
        assert output == "[Grace PER] flew to [Rome LOC] with the team.\n", output
    print(f"The plain install works, with tokenizers {version('tokenizers')}.")


if __name__ == "__main__":
    main()
