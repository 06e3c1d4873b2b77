"""Record tiny models of the installed seqtag's format: `python record.py "model=gss" "task=pos" > format_N.json`.

A record has a model directory's JSON files, its weight shapes, and the spans predicted with weights from a formula.
"""

import json
import sys
import tempfile
from hashlib import sha256
from pathlib import Path
from zlib import crc32

import numpy as np
from safetensors.numpy import load_file, save_file

import seqtag

TEXT = "Ada flew to Oslo. She met 12 people in Oslo."
TINY = ["model.hidden_size=4", "model.char_filters=4", "model.char_dim=4", "model.word_dim=4", "embedder=scratch"]
ROWS = "-DOCSTART- O\n\n" + 3 * "Ada B-PER\nflew O\nto O\nOslo B-LOC\n. O\n\nShe O\nmet O\nAda B-PER\nKing I-PER\n\n"


def generate_values(name, shape):
    steps = np.arange(1, np.prod(shape) + 1) * (crc32(name.encode()) % 1000)
    values = (steps**2 % 1009 / 504 - 1).astype(np.float32).reshape(shape)
    if name.endswith("weight_ih_l0"):
        values[:, -1] = -1e4  # As in every trained model: this input resets the state between sentences.
    return values


def generate_encoder_values(name, shape):
    values = generate_values(name, shape)
    if name.endswith(".weight"):
        return np.rint(63 * values).astype(np.int8)
    if name.endswith(".scale"):
        return (values + 2) / 500
    return values / 4 + 1 if name.endswith(("gain", "deviation")) else values / 4


def load_record(record, directory):
    """Write the model directory of a record, and return its tagger."""
    for name, content in record["files"].items():
        (directory / name).write_text(json.dumps(content))
    weights = {name: np.array(values, bool) for name, values in record["flags"].items()}
    weights |= {name: generate_values(name, shape) for name, shape in record["shapes"].items()}
    save_file(weights, directory / "weights.safetensors")
    if "encoder_shapes" in record:
        arrays = {name: generate_encoder_values(name, shape) for name, shape in record["encoder_shapes"].items()}
        save_file(arrays, directory / "encoder.safetensors")
    fields = record["files"]["model.json"]
    if "checksums" in fields:
        paths = [directory / name for name in fields["checksums"] if name != "README.md"]  # The card is optional.
        checksums = {path.name: sha256(path.read_bytes()).hexdigest() for path in paths}
        (directory / "model.json").write_text(json.dumps(fields | {"checksums": checksums}))
    return seqtag.load(directory)


def predict_spans(tagger):
    return [[span.label, span.start_char, span.end_char, round(span.score, 5)] for span in tagger(TEXT).spans]


def record_model(overrides, work_directory):
    (work_directory / "train.txt").write_text(ROWS)
    data = (
        [] if "task=" in overrides else [f"data.{split}={work_directory / 'train.txt'}" for split in ("train", "dev")]
    )
    directory = seqtag.train(
        *TINY, *data, *overrides.split(), "trainer.max_epochs=1", f"run_dir={work_directory}/run"
    ).model_dir
    weights = load_file(directory / "weights.safetensors")
    record = {
        "files": {path.name: json.loads(path.read_text()) for path in sorted(directory.glob("*.json"))},
        "shapes": {name: array.shape for name, array in weights.items() if array.dtype != bool},
        "flags": {name: array.astype(int).tolist() for name, array in weights.items() if array.dtype == bool},
    }
    if (encoder_path := directory / "encoder.safetensors").is_file():
        record["encoder_shapes"] = {name: array.shape for name, array in load_file(encoder_path).items()}
    (work_directory / "copy").mkdir()
    return record | {"spans": predict_spans(load_record(record, work_directory / "copy"))}


if __name__ == "__main__":
    lines = []
    for overrides in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as work_directory:
            lines.append(f"{json.dumps(overrides)}: {json.dumps(record_model(overrides, Path(work_directory)))}")
    print("{\n" + ",\n".join(lines) + "\n}")
