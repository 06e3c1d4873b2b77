"""Reading single tensors of a Hugging Face model, so that the other layers are never downloaded."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import ml_dtypes
import msgspec
import numpy as np
from numpy.typing import NDArray

from seqtag.core.errors import SeqtagError
from seqtag.features.hub import open_model_file

WEIGHTS_FILE = "model.safetensors"
_DTYPES: dict[str, Any] = {"F32": "<f4", "F16": "<f2", "BF16": ml_dtypes.bfloat16}
_BLOCK_BYTES = 32 << 20  # The size of one request, and of its retry.
_MAX_HEADER_BYTES = 100_000_000  # The format's own limit.


class _Entry(msgspec.Struct):
    dtype: str = ""
    shape: tuple[int, ...] = ()
    data_offsets: tuple[int, int] = (0, 0)


class Checkpoint:
    """A safetensors file, of which only the requested byte ranges are read. The library reads only local files.

    Args:
        file: The open file.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        (header_size,) = struct.unpack("<Q", file.read(8))
        entries = msgspec.json.decode(file.read(min(header_size, _MAX_HEADER_BYTES)), type=dict[str, _Entry])
        # The oldest BERT checkpoints have TensorFlow's names for the parameters of a layer norm.
        self.entries = {
            "." + key.replace(".gamma", ".weight").replace(".beta", ".bias"): entry for key, entry in entries.items()
        }
        self.data_offset = 8 + header_size

    def find_tensor(self, suffix: str) -> NDArray[np.float32] | None:
        """Return the tensor whose key ends with `suffix`, as float32, or None if there is none.

        Args:
            suffix: A key without the prefix that a task's model adds, such as `roberta.`.
        """
        entry = next((entry for key, entry in self.entries.items() if key.endswith(f".{suffix}")), None)
        if entry is None:
            return None
        if entry.dtype not in _DTYPES:
            raise ValueError(f"{suffix} has the type {entry.dtype}")
        start, end = entry.data_offsets
        self.file.seek(self.data_offset + start)
        content = bytearray()
        for offset in range(start, end, _BLOCK_BYTES):
            content += self.file.read(min(_BLOCK_BYTES, end - offset))
        return np.frombuffer(content, _DTYPES[entry.dtype]).astype(np.float32, copy=False).reshape(entry.shape)

    def read_tensor(self, suffix: str) -> NDArray[np.float32]:
        """Return the tensor whose key ends with `suffix`, as float32.

        Args:
            suffix: A key without the prefix that a task's model adds.
        """
        if (tensor := self.find_tensor(suffix)) is None:
            raise ValueError(f"it has no {suffix}")
        return tensor


@contextmanager
def open_checkpoint(name: str, revision: str | None) -> Iterator[Checkpoint]:
    """Open the weights of a model, and convert errors of their format inside the `with` block to a SeqtagError.

    Args:
        name: The model's name on the hub, or its directory.
        revision: The commit on the hub.
    """
    try:
        with open_model_file(name, WEIGHTS_FILE, revision) as file:
            yield Checkpoint(file)
    except (ValueError, struct.error, msgspec.MsgspecError) as error:
        raise SeqtagError(f"embedder.name: cannot read {WEIGHTS_FILE} of {name}: {error}.") from None
