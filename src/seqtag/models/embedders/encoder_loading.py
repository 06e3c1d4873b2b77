"""Loading a pretrained frozen encoder. A model on the hub is converted once, and kept in Hugging Face's cache."""

import logging
from contextlib import suppress

from filelock import FileLock

from seqtag.core.errors import SeqtagError
from seqtag.core.files import replace_atomically
from seqtag.features.contextual.encoder import FrozenEncoder
from seqtag.features.hub import find_local_directory
from seqtag.models.embedders.encoder_conversion import convert_encoder

log = logging.getLogger(__name__)

_CONVERSION_VERSION = 1


def load_frozen_encoder(name: str, revision: str | None, layer_count: int) -> FrozenEncoder:
    """Return the first layers of a model.

    Args:
        name: The model's name on the hub, or its directory.
        revision: The result of `resolve_revision`.
        layer_count: The number of layers to keep.
    """
    if find_local_directory(name) is not None:
        return convert_encoder(name, revision, layer_count)

    from huggingface_hub import cached_assets_path

    encoder = None
    with suppress(OSError):  # A read-only or full cache only costs a conversion per run.
        directory = cached_assets_path("seqtag", name, str(revision)) / f"{layer_count}-layers-v{_CONVERSION_VERSION}"
        with suppress(SeqtagError):  # It is not converted yet, or its files are damaged.
            return FrozenEncoder.from_directory(directory)
        with FileLock(directory.with_suffix(".lock")):
            with suppress(SeqtagError):  # Another process held the lock.
                return FrozenEncoder.from_directory(directory)
            log.info("Fetching the first %d layers of %s. Later runs read them from %s", layer_count, name, directory)
            encoder = convert_encoder(name, revision, layer_count)
            with replace_atomically(directory) as temporary_directory:
                temporary_directory.mkdir()
                encoder.save_files(temporary_directory)
    return encoder or convert_encoder(name, revision, layer_count)
