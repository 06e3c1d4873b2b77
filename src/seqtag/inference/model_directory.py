"""Reading and writing model directories.

A model directory holds only data: it names components by their registered names, and never a module to import.
torch is imported only by the functions that build a torch model, so an ONNX directory opens without it.
"""

import os
import re
import threading
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import msgspec
from safetensors.numpy import save_file

from seqtag.core.errors import SeqtagError
from seqtag.core.files import compute_checksum, replace_atomically
from seqtag.core.fork_guard import defer_fork
from seqtag.features.batches import Arrays
from seqtag.features.saved_files import read_arrays, read_json, report_read_errors
from seqtag.inference.model_card import CARD_FILE, compute_card_checksum, write_model_card
from seqtag.inference.model_download import HUB_PREFIX, download_model
from seqtag.models.config import ModelConfig
from seqtag.models.registry import get_component

if TYPE_CHECKING:
    from seqtag.models.model import Model

FORMAT_VERSION = 3
MODEL_FILE = "model.json"
WEIGHTS_FILE = "weights.safetensors"
GRAPH_FILE = "model.onnx"
DECODER_FILE = "decoder.safetensors"
RULES_FILE = "rules.jsonl"

# The names that format 3 changed: the name in formats 1 and 2 -> the current one.
_RENAMED_CONFIG_KEYS = {"layout": "column_config", "splitter": "word_tokenizer"}
_RENAMED_WEIGHT_KEYS = {"rightward": "forward_rnn", "leftward": "backward_rnn"}
# While `transformers` builds a model it patches `torch.nn.init`; two threads at once would leave the patch in place.
_BUILD_LOCK = threading.Lock()


def find_model_directory(path: str | os.PathLike[str]) -> Path:
    """Return the directory that holds `model.json`.

    Args:
        path: A model directory, or a run directory with a `model/` subdirectory. `hf://USER/NAME` is downloaded.
    """
    if isinstance(path, str) and path.startswith(HUB_PREFIX):
        return download_model(path, MODEL_FILE)
    root = Path(path).expanduser()
    for directory in (root, root / "model"):
        if (directory / MODEL_FILE).is_file():
            return directory
    cause = f"it holds no {MODEL_FILE}" if root.is_dir() else "it is a file" if root.exists() else "no such directory"
    raise SeqtagError(f"A model was not found at {root}: {cause}. Pass a finished run's directory, or its model/.")


def read_model_config(path: str | os.PathLike[str]) -> tuple[Path, ModelConfig]:
    """Return the model directory and its config, after verifying the checksums of its files.

    Args:
        path: A model directory or a run directory, of any supported format version.
    """
    directory = find_model_directory(path)
    with report_broken_directory():
        fields = read_json(directory / MODEL_FILE, dict[str, Any])
        version = fields.pop("format_version", None)
        if version in range(1, FORMAT_VERSION + 1):
            # A field that an earlier version does not have gets its default, which is what that version did.
            if version < 3:
                fields = {_RENAMED_CONFIG_KEYS.get(key, key): value for key, value in fields.items()}
            with report_read_errors(directory / MODEL_FILE):
                checksums = msgspec.convert(fields.pop("checksums", None), dict[str, str] | None)
                model_config = msgspec.convert(fields, ModelConfig)
            if checksums is not None:
                _verify_checksums(directory, checksums)
            return directory, model_config
    raise SeqtagError(
        f"{directory / MODEL_FILE} has format version {version}, and this seqtag reads 1 to {FORMAT_VERSION}. "
        "Upgrade seqtag."
    )


def load_model(path: str | os.PathLike[str]) -> "Model":
    """Return the torch model of a directory, on the CPU and in evaluation mode.

    Args:
        path: A model directory or a run directory. An ONNX directory is refused.
    """
    directory, model_config = read_model_config(path)
    if (directory / GRAPH_FILE).is_file():
        raise SeqtagError(f"{directory} is an ONNX export, which can only tag. Pass the model it was exported from.")
    return build_trained_model(directory, model_config)


def build_trained_model(directory: Path, model_config: ModelConfig) -> "Model":
    """Return what `load_model` returns, for a directory that has been verified.

    Args:
        directory: The first result of `read_model_config`.
        model_config: Its second result.
    """
    import torch

    model = _build_untrained_model(model_config, directory)
    with report_broken_directory():
        arrays = read_weights(directory, model.state_dict())
        try:
            model.load_state_dict({key: torch.from_numpy(array) for key, array in arrays.items()})
        except RuntimeError as error:
            cause = str(error).splitlines()[1].strip()[:200]
            raise SeqtagError(f"{directory / WEIGHTS_FILE} does not fit the other files: {cause}") from None
    return model.eval()


def check_model_output(directory: Path) -> None:
    """Raise unless `directory` is absent, empty, or holds a model and nothing else.

    Args:
        directory: The directory that a saved model would replace.
    """
    if directory.is_file():
        raise SeqtagError(f"Cannot save a model as {directory}: it already exists and is a file. Choose another path.")
    names = {path.name for path in directory.iterdir()} if directory.exists() else set()
    with suppress(OSError, msgspec.DecodeError, KeyError, TypeError):
        names -= {MODEL_FILE, *msgspec.json.decode((directory / MODEL_FILE).read_bytes())["checksums"]}
    if names:
        raise SeqtagError(
            f"Cannot save a model as {directory}: it already exists and holds {min(names)}, which is not a file of a "
            "model directory. Choose another path."
        )


def save_model(model: "Model", directory: Path, dev_scores: dict[str, Any] | None = None) -> None:
    """Write a model directory atomically.

    Args:
        model: The model, on any device.
        directory: The directory to create.
        dev_scores: The scores for the model card, if they are known.
    """
    with create_model_directory(directory, model) as temporary_directory:
        write_model_card(temporary_directory, model.model_config, dev_scores)
        write_weights(model, temporary_directory)


def write_weights(model: "Model", directory: Path) -> None:
    """Write the weights file of a model directory.

    Args:
        model: The model, on any device.
        directory: The model directory.
    """
    # As arrays, weights that a transformer ties together can be written under each of their names.
    arrays = {key: tensor.contiguous().numpy(force=True) for key, tensor in model.state_dict().items()}
    save_file(arrays, directory / WEIGHTS_FILE)


def read_weights(directory: Path, expected_keys: Container[str] = ()) -> Arrays:
    """Return the weights of a model directory, with the keys of formats 1 and 2 renamed.

    Args:
        directory: The model directory.
        expected_keys: Keys that are never renamed, because a user's component may use any name.
    """

    def rename_key(key: str) -> str:
        return re.sub(r"\w+", lambda part: _RENAMED_WEIGHT_KEYS.get(part[0], part[0]), key)

    arrays = read_arrays(directory / WEIGHTS_FILE)
    return {key if key in expected_keys else rename_key(key): array for key, array in arrays.items()}


def serialize_model(model: "Model") -> dict[str, bytes]:
    """Return the content of each file of a model's directory except the weights, by file name.

    Args:
        model: The model whose config, vocabulary, tokenizer and frozen vectors to serialize.
    """
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        model.embedder.save_files(directory)
        _write_model_config(directory, model.model_config, None)
        return {path.name: path.read_bytes() for path in sorted(directory.iterdir())}


def deserialize_model(files: Mapping[str, bytes]) -> "Model":
    """Return an untrained model that is ready for `load_state_dict`.

    Args:
        files: The result of `serialize_model`.
    """
    with TemporaryDirectory() as directory_name:
        for file_name, content in files.items():
            (Path(directory_name) / Path(file_name).name).write_bytes(content)
        directory, model_config = read_model_config(directory_name)
        return _build_untrained_model(model_config, directory)


@contextmanager
def create_model_directory(directory: Path, model: "Model") -> Iterator[Path]:
    """Yield a temporary directory with every file but the weights, and rename it to `directory` on success.

    Args:
        directory: The directory to create.
        model: The model whose config and embedder files to write. The caller adds the weights or the ONNX graph.
    """
    with replace_atomically(directory) as temporary_directory:
        temporary_directory.mkdir()
        _write_model_config(temporary_directory, model.model_config, None)  # An export opens the directory to test it.
        model.embedder.save_files(temporary_directory)
        yield temporary_directory
        complete_model_directory(temporary_directory, model.model_config)


def complete_model_directory(directory: Path, model_config: ModelConfig) -> None:
    """Write a model card if there is none, and then `model.json` with the checksum of every other file.

    Args:
        directory: Holds the other files of the model.
        model_config: The model's config.
    """
    if not (directory / CARD_FILE).is_file():
        write_model_card(directory, model_config)
    paths = [path for path in directory.iterdir() if path.name != MODEL_FILE]
    checksums = {path.name: compute_checksum(path) for path in paths}
    checksums[CARD_FILE] = compute_card_checksum(directory / CARD_FILE) or checksums[CARD_FILE]
    _write_model_config(directory, model_config, checksums)
    for path in paths:
        # safetensors writes files that only their owner can read.
        path.chmod((directory / MODEL_FILE).stat().st_mode)


@contextmanager
def report_broken_directory() -> Iterator[None]:
    """Reword a `SeqtagError` from reading a model's files as an error about the whole model directory."""
    try:
        yield
    except SeqtagError as error:
        cause = str(error).rstrip(".")
        raise SeqtagError(f"The model directory is broken. {cause}. Copy the whole directory again.") from None


def _build_untrained_model(model_config: ModelConfig, directory: Path) -> "Model":
    from seqtag.inference.torch_state import PrivateGenerator
    from seqtag.models.model import Model

    # A missing component is reported as such, and not as a broken directory.
    get_component("embedder", model_config.embedder.component_name)
    get_component("encoder", model_config.encoder.name)
    if model_config.head is not None:
        get_component("head", model_config.head.name)
    # Building draws initial weights, which must not disturb the caller's random numbers.
    with report_broken_directory(), defer_fork(), _BUILD_LOCK, PrivateGenerator():
        return Model.build_from_directory(model_config, directory)


def _verify_checksums(directory: Path, checksums: dict[str, str]) -> None:
    if (directory / RULES_FILE).is_file() and RULES_FILE not in checksums:
        raise SeqtagError(
            f"{directory / RULES_FILE} is not listed in {MODEL_FILE}. Move it elsewhere, and add it to the model with "
            "seqtag save MODEL OUT --rules FILE"
        )
    # Which of these two files exist determines the backend, so one that is not listed must not be there.
    network_paths = [*directory.glob(GRAPH_FILE), *directory.glob(WEIGHTS_FILE)]
    for path in {*(directory / Path(name).name for name in checksums), *network_paths}:
        with report_read_errors(path):
            if path.name == CARD_FILE:
                if compute_card_checksum(path) not in (None, checksums[CARD_FILE]):
                    raise SeqtagError(
                        f"{path} does not match its checksum in {MODEL_FILE}: its generated part is edited, or from "
                        "another model. To keep the edit, delete the file's comment line that mentions the checksum."
                    )
            elif not path.is_file():
                raise FileNotFoundError(path)
            elif compute_checksum(path) != checksums.get(path.name):
                raise SeqtagError(
                    f"{path} does not match its checksum in {MODEL_FILE}: it is damaged, or from another model."
                )


def _write_model_config(directory: Path, model_config: ModelConfig, checksums: dict[str, str] | None) -> None:
    values = {field.encode_name: getattr(model_config, field.name) for field in msgspec.structs.fields(model_config)}
    fields = {"format_version": FORMAT_VERSION, "checksums": checksums, **values}
    (directory / MODEL_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(fields, order="deterministic")))
