"""Loading the pretrained vectors that an embedder's config names."""

import logging
from functools import singledispatch
from pathlib import Path

from safetensors import SafetensorError, safe_open

from seqtag.core.errors import SeqtagError
from seqtag.features.hub import get_model_file
from seqtag.features.static_vectors import StaticVectors, SubwordVectors, WordVectors
from seqtag.features.subwords import TOKENIZER_FILE, Subwords
from seqtag.models.embedders.config import EmbedderConfig, SubwordConfig, VectorsConfig

log = logging.getLogger(__name__)

_INPUT_TABLES = (
    "word_embeddings.weight",
    "wte.weight",
    "embed_tokens.weight",
    "tok_embeddings.weight",
    "shared.weight",
)


@singledispatch
def load_static_vectors(embedder: EmbedderConfig) -> StaticVectors | None:
    """Return an embedder's pretrained vectors, or None if it has none.

    Args:
        embedder: The `embedder` section, whose type selects the implementation.
    """
    return None


@load_static_vectors.register
def _load_word_vectors(embedder: VectorsConfig) -> WordVectors:
    return WordVectors.from_file(Path(embedder.path).expanduser(), embedder.encoding)


@load_static_vectors.register
def _load_subword_vectors(embedder: SubwordConfig) -> SubwordVectors:
    assert embedder.name is not None
    log.info("Taking subword vectors from %s", embedder.name)
    subwords = Subwords.from_directory(get_model_file(embedder.name, TOKENIZER_FILE, embedder.revision).parent)
    path = get_model_file(embedder.name, "model.safetensors", embedder.revision)
    try:
        with safe_open(path, framework="pt") as weights:
            name = next((key for key in weights.offset_keys() if key.endswith(_INPUT_TABLES)), None)
            if name is None:
                raise SeqtagError(f"embedder.name: {embedder.name} has no table of subword vectors.")
            return SubwordVectors.from_table(subwords, weights.get_tensor(name).float().numpy(), embedder.dim)
    except SafetensorError as error:
        raise SeqtagError(f"{path} is not a readable safetensors file: {error}") from None
