"""Files of a Hugging Face model, by name or from a directory. A file in the cache is used without a request."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from seqtag.core.errors import SeqtagError
from seqtag.core.files import compute_checksum

_ALTERNATIVES = "Alternatively, set embedder.name to a directory, or use embedder=scratch, which needs no download."
_MODEL_FILE_SUFFIXES = (".json", ".txt", ".model", ".codes", ".safetensors", ".bin")


def find_local_directory(name: str) -> Path | None:
    """Return the directory that `name` refers to, or None if it is a name on the hub.

    Args:
        name: A model's name on the hub, or its directory.
    """
    directory = Path(name).expanduser()
    if directory.is_dir():
        return directory
    if name.startswith((".", "/", "~")) or name.count("/") > 1:
        raise SeqtagError(f"embedder.name: the directory {directory} was not found.")
    return None


def resolve_revision(name: str, revision: str | None, file_name: str) -> str | None:
    """Return the commit from which all files of a model must come, or None for a local directory.

    Args:
        name: The model's name on the hub, or its directory.
        revision: A branch, a tag or a commit. None is `main`, at its cached commit if it has one.
        file_name: A small file that the model must have.
    """
    if find_local_directory(name) is None:
        return get_model_file(name, file_name, revision).parent.name  # The cache has one directory per commit.
    if revision is not None:
        raise SeqtagError(f"embedder.revision={revision} applies to a model on the hub, and {name} is a directory.")
    return None


def get_model_fingerprint(name: str, revision: str | None) -> str:
    """Return a string that changes when a model's files do.

    Args:
        name: The model's name on the hub, or its directory.
        revision: The result of `resolve_revision`.
    """
    if (directory := find_local_directory(name)) is None:
        return f"{name}@{revision}"
    files = sorted(path for path in directory.iterdir() if path.suffix in _MODEL_FILE_SUFFIXES and path.is_file())
    return hashlib.sha256(ascii([(path.name, compute_checksum(path)) for path in files]).encode()).hexdigest()


def get_model_file(name: str, file_name: str, revision: str | None) -> Path:
    """Return the path of a model's file, after downloading it if necessary. Raise SeqtagError if there is none.

    Args:
        name: The model's name on the hub, or its directory.
        file_name: The file's name in the model.
        revision: A branch, a tag or a commit. None is `main`.
    """
    if (path := find_model_file(name, file_name, revision)) is None:
        raise SeqtagError(f"embedder.name: {name} has no {file_name}.")
    return path


def find_model_file(name: str, file_name: str, revision: str | None) -> Path | None:
    """Return the path of a model's file, after downloading it if necessary, or None if the model has no such file.

    Args:
        name: The model's name on the hub, or its directory.
        file_name: The file's name in the model.
        revision: A branch, a tag or a commit. None is `main`.
    """
    if (directory := find_local_directory(name)) is not None:
        return directory / file_name if (directory / file_name).is_file() else None

    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(name, file_name, revision=revision)
        if cached is not None:  # The cache also records that a file does not exist.
            return Path(cached) if isinstance(cached, str) else None
        return Path(hf_hub_download(name, file_name, revision=revision))
    except Exception as error:  # The hub client raises its own errors and those of its HTTP library.
        if isinstance(error, errors.EntryNotFoundError) and not isinstance(error, errors.LocalEntryNotFoundError):
            return None
        advice = explain_download_error(error, revision)
        raise SeqtagError(f"Cannot download {file_name} of {name}. {advice} {_ALTERNATIVES}") from None


@contextmanager
def open_model_file(name: str, file_name: str, revision: str | None) -> Iterator[IO[bytes]]:
    """Open a model's file. If it is neither local nor cached, each read requests only its own byte range.

    Args:
        name: The model's name on the hub, or its directory.
        file_name: The file's name in the model.
        revision: A branch, a tag or a commit. None is `main`.
    """
    from huggingface_hub import HfFileSystem, try_to_load_from_cache

    if find_local_directory(name) is not None or try_to_load_from_cache(name, file_name, revision=revision):
        with get_model_file(name, file_name, revision).open("rb") as file:
            yield file
        return
    try:
        with HfFileSystem().open(f"{name}/{file_name}", "rb", revision=revision, cache_type="none") as remote_file:
            yield remote_file
    except FileNotFoundError:
        raise SeqtagError(f"embedder.name: {name} has no {file_name}.") from None
    except Exception as error:  # The hub client raises its own errors and those of its HTTP library.
        advice = explain_download_error(error, revision)
        raise SeqtagError(f"Cannot download {file_name} of {name}. {advice} {_ALTERNATIVES}") from None


def explain_download_error(error: Exception, revision: str | None, *, is_embedder: bool = True) -> str:
    """Return the cause of a failed download, and how to fix it.

    Args:
        error: The exception of the hub client.
        revision: The requested revision.
        is_embedder: Whether the name and the revision come from the `embedder` settings.
    """
    name_source, revision_source = ("embedder.name", "embedder.revision=") if is_embedder else ("the name", "revision ")
    from huggingface_hub import constants, errors

    if constants.HF_HUB_OFFLINE:
        return "It is not in the cache, and HF_HUB_OFFLINE is set. Unset HF_HUB_OFFLINE for one run."
    if isinstance(error, errors.GatedRepoError):
        return "The model is gated. Accept its terms on its page, then log in with `hf auth login` or set HF_TOKEN."
    if isinstance(error, errors.RevisionNotFoundError):
        return f"It has no {revision_source}{revision}."
    cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__ else error
    status_code = getattr(getattr(cause, "response", None), "status_code", None)
    if status_code in (401, 403, 404) or isinstance(error, errors.HFValidationError):
        return f"Check {name_source}. For a private model, log in with `hf auth login` or set HF_TOKEN."
    if status_code is not None:
        return f"It is not in the cache, and the hub responded with status {status_code}. Try again later."
    return f"The download failed ({type(cause).__name__}: {cause}). Check the network and the free disk space."
