"""Loading a Hugging Face encoder with its tokenizer, and checking that it can be used."""

import logging
from contextlib import suppress
from typing import Any

import torch

from seqtag.core.errors import SeqtagError, import_extra
from seqtag.features.hub import find_local_directory, find_model_file, get_model_file
from seqtag.features.subword_features import SpecialTokenConfig
from seqtag.features.subwords import TOKENIZER_FILE, Subwords
from seqtag.models.embedders.config import TransformerConfig

log = logging.getLogger(__name__)

_MAX_ROW_LENGTH = 512
_ATTENTION_DROPOUT_KEYS = ("attention_probs_dropout_prob", "attention_dropout", "attn_pdrop")
_PROBE_LENGTHS = (1, 2, 11)


def import_transformers() -> Any:
    """Return the `transformers` module, which is an optional dependency."""
    return import_extra("transformers", "transformers")


def get_encoder_class(config: Any) -> Any:
    """Return the auto class that builds a model's encoder. T5 and similar models have one for the encoder alone.

    Args:
        config: The model's Hugging Face config.
    """
    library = import_transformers()
    has_text_encoder = type(config) in library.MODEL_FOR_TEXT_ENCODING_MAPPING
    return library.AutoModelForTextEncoding if has_text_encoder else library.AutoModel


def load_pretrained_encoder(embedder_config: TransformerConfig) -> tuple[Any, Subwords, SpecialTokenConfig]:
    """Return the encoder, its tokenizer and its special tokens, all from one revision.

    Args:
        embedder_config: The `embedder` section, with `name` and `revision` resolved.
    """
    assert embedder_config.name is not None
    return load_pretrained_model(embedder_config.name, embedder_config.revision, embedder_config.attention_dropout)


def load_pretrained_model(
    name: str, revision: str | None, attention_dropout: float | None = None, auto_class: Any = None
) -> tuple[Any, Subwords, SpecialTokenConfig]:
    """Return a model, its tokenizer and its special tokens. No code from the model's repository runs.

    Args:
        name: The model's name on the hub, or its directory.
        revision: The commit of all its files, or None for a directory.
        attention_dropout: Replaces the model's own value, unless it is None.
        auto_class: The class that adds a head, such as `AutoModelForTokenClassification`. None loads the encoder.
    """
    library = import_transformers()
    log.info("Loading %s", name)
    get_model_file(name, "config.json", revision)
    tokenizer_path = None
    # With these two files in the cache, the tokenizer needs no request. Both are optional, and a mirror can report
    # an absent file as a failed download, so the library decides what is missing.
    with suppress(SeqtagError):
        find_model_file(name, "tokenizer_config.json", revision)
        tokenizer_path = find_model_file(name, TOKENIZER_FILE, revision)
    name = str(find_local_directory(name) or name)
    options = {"revision": revision, "trust_remote_code": False}
    try:
        config = library.AutoConfig.from_pretrained(name, local_files_only=True, **options)
        _configure_encoder(config, attention_dropout)
        tokenizer = library.AutoTokenizer.from_pretrained(name, local_files_only=tokenizer_path is not None, **options)
        if not hasattr(tokenizer, "backend_tokenizer"):
            raise SeqtagError(f"its tokenizer, {type(tokenizer).__name__}, has no version in the tokenizers library")
        subwords = Subwords(tokenizer.backend_tokenizer.to_str().encode())
        model = _load_weights(auto_class or get_encoder_class(config), name, config, options)
        transformer = model if auto_class is None else model.base_model
        # With no tokenizer files, the library makes a tokenizer that knows only its special tokens.
        if 2 * len(tokenizer) < len(transformer.get_input_embeddings().weight):
            raise SeqtagError("its tokenizer is missing. Save the tokenizer beside the weights")
        if transformer.config.is_encoder_decoder:
            raise SeqtagError("it has no encoder that runs without its decoder")
        special_tokens = _get_special_tokens(tokenizer, transformer)
        _check_forward_pass(transformer, special_tokens)
    except Exception as error:  # Each architecture and file format has errors of its own.
        raise SeqtagError(f"embedder.name: cannot load {name}: {_get_first_line(error)}") from None
    return model, subwords, special_tokens


def _configure_encoder(config: Any, attention_dropout: float | None) -> None:
    config.return_dict = True
    if attention_dropout is None:
        return
    keys = [key for key in _ATTENTION_DROPOUT_KEYS if hasattr(config, key)]
    if attention_dropout and not keys:
        raise SeqtagError("it has no setting for embedder.attention_dropout")
    config.update(dict.fromkeys(keys, attention_dropout))


def _load_weights(auto_class: Any, name: str, config: Any, options: dict[str, Any]) -> Any:
    """Load the encoder without the library's report of the pretraining layers that it discards."""
    library_log = logging.getLogger("transformers")
    level = library_log.level
    library_log.setLevel(logging.ERROR)
    load = auto_class.from_pretrained
    result = None
    try:
        with suppress(OSError):  # The weights are not in the cache.
            result = load(name, config=config, output_loading_info=True, local_files_only=True, **options)
        transformer, report = result or load(name, config=config, output_loading_info=True, **options)
    finally:
        library_log.setLevel(level)
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
        raise SeqtagError(f"{len(missing)} of its weights are missing, such as {missing[0]}")
    return transformer.float()


def _get_special_tokens(tokenizer: Any, transformer: Any) -> SpecialTokenConfig:
    probe = tokenizer("a", return_special_tokens_mask=True)
    first = probe.special_tokens_mask.index(0)
    last = first + probe.special_tokens_mask.count(0)
    # RoBERTa and similar models count positions from after the padding id.
    positions_table = getattr(getattr(transformer, "embeddings", None), "position_embeddings", None)
    padding_id = getattr(positions_table, "padding_idx", None)
    position_offset = 0 if padding_id is None else padding_id + 1
    positions = (
        getattr(transformer.config, "max_position_embeddings", _MAX_ROW_LENGTH + position_offset) - position_offset
    )
    return SpecialTokenConfig(
        opening=probe.input_ids[:first],
        closing=probe.input_ids[last:],
        unknown=probe.input_ids[first] if tokenizer.unk_token_id is None else tokenizer.unk_token_id,
        padding=tokenizer.pad_token_id or 0,
        longest=min(positions, _MAX_ROW_LENGTH) if positions > 0 else _MAX_ROW_LENGTH,
    )


def _check_forward_pass(transformer: Any, special_tokens: SpecialTokenConfig) -> None:
    """Some architectures need other inputs or a minimum length, or return fewer states than subwords."""
    for length in _PROBE_LENGTHS:
        input_ids = torch.tensor(
            [[*special_tokens.opening, *[special_tokens.unknown] * length, *special_tokens.closing]]
        )
        try:
            with torch.no_grad():
                states = transformer(input_ids=input_ids, attention_mask=torch.ones_like(input_ids)).last_hidden_state
        except Exception as error:
            raise SeqtagError(f"it fails on a text of {length} subword(s): {_get_first_line(error)}") from None
        if states.shape != (*input_ids.shape, transformer.config.hidden_size):
            raise SeqtagError("it does not give one state of hidden_size for each subword")


def _get_first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0]
