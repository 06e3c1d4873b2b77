"""Reading and writing checkpoints, and the model files that they hold beside the weights.

A checkpoint holds only tensors and plain values, so `torch.load` reads it with `weights_only=True`.
"""

import hashlib
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from pytorch_lightning.plugins import CheckpointIO
from torch import Tensor
from typing_extensions import override

from seqtag.core.errors import SeqtagError
from seqtag.core.files import open_file_atomically
from seqtag.core.records import Document, Mention, Sentence, Token

FILES_KEY = "seqtag_files"
"""The checkpoint key of the files by name. A value is a uint8 tensor, or the name of a file beside the checkpoint."""

_MAX_INLINE_BYTES = 4 << 20
# Windows cannot replace a mapped file, and the state of a resumed optimizer keeps `last.ckpt` mapped.
_CAN_MAP_CHECKPOINTS = sys.platform != "win32"


class _SentenceRecord(msgspec.Struct, array_like=True):
    """The fields of a `Sentence` that calibration reads. `features` is empty without feature columns."""

    tokens: list[str]
    features: list[tuple[str, ...]]
    mentions: tuple[Mention, ...]
    unknown_indices: tuple[int, ...]
    inexact_mentions: tuple[Mention, ...]
    intent: str | None = None


class AtomicCheckpointIO(CheckpointIO):
    """Writes each checkpoint atomically, and each large model file only once per directory.

    Lightning's own writer goes through the system's temporary directory, from which a move is not atomic. A frozen
    vector table can be many times the size of the weights, and never changes.
    """

    def __init__(self) -> None:
        super().__init__()
        self._shared_names: dict[str, str] = {}

    @override
    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        files = {
            name: self._write_shared_file(name, data, Path(path).parent) if len(data) > _MAX_INLINE_BYTES else data
            for name, data in checkpoint[FILES_KEY].items()
        }
        with open_file_atomically(Path(path)) as file:
            try:
                torch.save({**checkpoint, FILES_KEY: files}, file)
            except RuntimeError as error:  # torch reports a failed write as a failure to close the archive.
                raise (error.__context__ or error) from None

    @override
    def load_checkpoint(self, path: Any, map_location: Any = None, weights_only: Any = None) -> dict[str, Any]:
        return read_checkpoint(Path(path))

    @override
    def remove_checkpoint(self, path: Any) -> None:
        Path(path).unlink(missing_ok=True)

    def _write_shared_file(self, name: str, data: Tensor, directory: Path) -> str:
        if name not in self._shared_names:
            self._shared_names[name] = f"shared-{hashlib.sha256(data.numpy().data).hexdigest()[:16]}-{name}"
        path = directory / self._shared_names[name]
        if not path.is_file():
            with open_file_atomically(path) as file:
                file.write(data.numpy().data)
        return path.name


def read_checkpoint(path: Path) -> dict[str, Any]:
    """Return a checkpoint with CPU tensors, which are memory-mapped except on Windows. No code in the file is run.

    Args:
        path: The checkpoint file.
    """
    try:
        checkpoint: dict[str, Any] = torch.load(path, map_location="cpu", mmap=_CAN_MAP_CHECKPOINTS, weights_only=True)
    except OSError as error:
        raise SeqtagError(f"The checkpoint {path} is not readable: {error.strerror}.") from None
    except Exception as error:  # The archive reader and the unpickler each have their own error types.
        raise SeqtagError(f"The checkpoint {path} is not readable ({type(error).__name__}). Copy it again.") from None
    return checkpoint


def pack_files(files: Mapping[str, bytes]) -> dict[str, Tensor]:
    """Return each file as a uint8 tensor of shape (byte_count,), which `torch.save` writes without pickling it.

    Args:
        files: The content of each file, by name.
    """
    return {name: torch.from_numpy(np.frombuffer(content, np.uint8).copy()) for name, content in files.items()}


def unpack_files(checkpoint: Mapping[str, Any], path: Path) -> dict[str, bytes]:
    """Return the content of each file of a checkpoint, by name.

    Args:
        checkpoint: The result of `read_checkpoint`.
        path: The checkpoint file, beside which its shared files are.
    """
    if FILES_KEY not in checkpoint:
        raise SeqtagError(f"{path} is not a checkpoint of a TaggingModule of seqtag 0.3 or later: no {FILES_KEY} key.")
    files = {}
    for name, data in checkpoint[FILES_KEY].items():
        if isinstance(data, Tensor):
            files[name] = data.numpy().tobytes()
        elif (shared_path := path.with_name(Path(data).name)).is_file():
            files[name] = shared_path.read_bytes()
        else:
            raise SeqtagError(f"The checkpoint {path} needs {shared_path}. Copy it from the run's checkpoints/.")
    return files


def encode_documents(documents: Sequence[Document]) -> bytes:
    """Return the tokens and annotations of `documents` as JSON.

    Args:
        documents: The calibration set.
    """
    return msgspec.json.encode([list(map(_build_record, document.sentences)) for document in documents])


def decode_documents(content: bytes) -> list[Document]:
    """Return the documents that `encode_documents` wrote.

    Args:
        content: Its result.
    """
    documents = msgspec.json.decode(content, type=list[list[_SentenceRecord]])
    return [Document(tuple(map(_build_sentence, records))) for records in documents]


def _build_record(sentence: Sentence) -> _SentenceRecord:
    features = [token.features for token in sentence.tokens if isinstance(token, Token)]
    # JSON cannot hold a lone surrogate.
    tokens = [token.encode(errors="replace").decode() for token in sentence.tokens]
    return _SentenceRecord(
        tokens, features, sentence.mentions, sentence.unknown_indices, sentence.inexact_mentions, sentence.intent
    )


def _build_sentence(record: _SentenceRecord) -> Sentence:
    tokens = record.tokens
    if record.features:
        tokens = [Token.from_features(word, *features) for word, features in zip(tokens, record.features, strict=True)]
    return Sentence(
        tuple(tokens),
        record.mentions,
        unknown_indices=record.unknown_indices,
        inexact_mentions=record.inexact_mentions,
        intent=record.intent,
    )
