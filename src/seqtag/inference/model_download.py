"""Downloading a model directory from the Hugging Face Hub into its cache."""

import re
from pathlib import Path
from typing import Any

from seqtag.core.errors import SeqtagError
from seqtag.features.hub import explain_download_error
from seqtag.features.saved_files import read_json
from seqtag.inference.model_card import CARD_FILE

HUB_PREFIX = "hf://"
_ADDRESS = re.compile(rf"{HUB_PREFIX}(?P<name>[\w.-]+/[\w.-]+)/?(?:@(?P<revision>\S+))?")


def download_model(address: str, index_file: str) -> Path:
    """Return the cached directory of a model, after downloading the files that are missing or out of date.

    Args:
        address: `hf://USER/NAME`, optionally followed by `@` and a branch, a tag or a commit.
        index_file: The name of the JSON file whose `checksums` list the other files. Nothing else is downloaded.
    """
    if (match := _ADDRESS.fullmatch(address)) is None:
        raise SeqtagError(f"{address} is not a model's address. Write hf://USER/NAME or hf://USER/NAME@REVISION.")
    name, revision = match.groups()
    if (index_path := _download_file(address, name, index_file, revision)) is None:
        raise SeqtagError(
            f"{address} is not a seqtag model: it has no {index_file}. The content of a model directory must be at the "
            f"root of the repository. To learn from a transformers model, train with teacher={address}."
        )
    checksums = read_json(index_path, dict[str, Any]).get("checksums")
    if not isinstance(checksums, dict):
        raise SeqtagError(f"The {index_file} of {address} lists no files. Upload a copy from: seqtag save MODEL OUT")
    for file_name in checksums:
        # The cache names each directory by its commit, so a concurrent upload cannot mix two models' files.
        try:
            _download_file(address, name, Path(file_name).name, index_path.parent.name)
        except SeqtagError:
            if file_name != CARD_FILE:  # A repository without one must also load offline.
                raise
    return index_path.parent


def _download_file(address: str, name: str, file_name: str, revision: str | None) -> Path | None:
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(name, file_name, revision=revision))
    except Exception as error:  # The hub client raises its own errors and those of its HTTP library.
        if isinstance(error, errors.EntryNotFoundError) and not isinstance(error, errors.LocalEntryNotFoundError):
            return None
        advice = explain_download_error(error, revision, is_embedder=False)
        raise SeqtagError(f"Cannot download {file_name} of {address}. {advice}") from None
