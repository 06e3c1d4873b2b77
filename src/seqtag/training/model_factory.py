"""Building an untrained model for a corpus's labels, words and tokenization."""

import logging

from msgspec.structs import replace

from seqtag.core.errors import SeqtagError
from seqtag.core.records import flatten_sentences
from seqtag.data.corpus import Corpus
from seqtag.data.intents import count_intents
from seqtag.decoders.confidence import Calibration
from seqtag.features.hub import resolve_revision
from seqtag.features.subwords import TOKENIZER_FILE
from seqtag.features.token_features import collect_feature_values
from seqtag.features.word_features import Vocabulary
from seqtag.models.config import ModelConfig
from seqtag.models.embedders.config import (
    ContextualConfig,
    EmbedderConfig,
    NumbersConfig,
    SubwordConfig,
    TransformerConfig,
)
from seqtag.models.embedders.encoder_conversion import read_pretrained_config
from seqtag.models.model import Model
from seqtag.models.registry import check_component_options, is_built_in
from seqtag.models.span_limits import choose_max_width
from seqtag.tasks.task import get_task
from seqtag.text.casing import TrueCaser
from seqtag.training.config.schema import RunConfig
from seqtag.training.resource_cache import ResourceCache

log = logging.getLogger(__name__)

# By language, of which "" is any other.
_DEFAULT_MODELS = {
    SubwordConfig: {
        "en": "google-bert/bert-base-uncased",
        "zh": "google-bert/bert-base-chinese",
        "": "google-bert/bert-base-multilingual-cased",
    },
    ContextualConfig: {
        "en": "FacebookAI/roberta-base",
        "zh": "google-bert/bert-base-chinese",
        "": "FacebookAI/xlm-roberta-base",
    },
    TransformerConfig: {
        "en": "FacebookAI/roberta-base",
        "zh": "google-bert/bert-base-chinese",
        "": "google-bert/bert-base-multilingual-cased",
    },
}
_DEFAULT_LAYER_COUNTS = {"en": 4, "zh": 6, "": 8}
_DEEP_LAYER_COUNT = 9  # For recipe=accurate, and for punctuation, which depends on syntax.
_UNCASED_MODEL = "google-bert/bert-base-uncased"
_ORIGINAL_RECIPE_MODELS = {"FacebookAI/roberta-base": "google-bert/bert-base-cased"}


def build_model(run_config: RunConfig, corpus: Corpus, cache: ResourceCache) -> Model:
    """Return a new model with initial weights.

    Args:
        run_config: The config of the run.
        corpus: The data, which determines the labels and the vocabulary.
        cache: Provides the pretrained vectors.
    """
    model_config = build_model_config(run_config, corpus)
    log.info("Embedder: %s", _describe_embedder(model_config.embedder))
    return Model.build_for_training(model_config, corpus.tokens, cache.get_vectors(model_config.embedder))


def build_model_config(run_config: RunConfig, corpus: Corpus) -> ModelConfig:
    """Return the config of a new model, with the values that depend on the data resolved.

    Args:
        run_config: The config of the run.
        corpus: The data.
    """
    _check_components(run_config)
    sentences = flatten_sentences(corpus.train)
    has_outside_tokens = any(len(item.mentions) + len(item.unknown_indices) < len(item.tokens) for item in sentences)
    architecture = run_config.model
    if architecture.head_traits.structure != "chain":
        if not corpus.labels:
            raise SeqtagError(f"model={architecture.name} scores spans, and the data has only intents. Omit model=.")
        max_width = 1 if run_config.task.per_token else architecture.max_width or choose_max_width(corpus.train)
        architecture = replace(architecture, max_width=max_width)
    if get_task(run_config.task).is_numeric:
        _check_sequence_lengths(corpus, architecture.window)
    # A model that is not trained with neighbouring sentences must not be given any when tagging.
    if all(len(document.sentences) == 1 for document in [*corpus.train, *corpus.unlabelled]):
        architecture = replace(architecture, context=0)
    written_forms = (form for sentence in sentences for form in sentence.written_forms)
    return ModelConfig(
        task=run_config.task,
        column_config=run_config.data.column_config,
        model=architecture,
        embedder=resolve_embedder_config(run_config, corpus),
        encoder=run_config.encoder,
        head=run_config.head,
        decoder=run_config.decoder.name,
        decoder_options=run_config.decoder.options,
        labels=corpus.labels,
        outside=has_outside_tokens or not run_config.task.per_token,
        word_tokenizer=corpus.word_tokenizer,
        calibration=Calibration(),
        threshold=run_config.decoder.threshold,
        language=corpus.language,
        features=collect_feature_values(corpus.tokens, len(run_config.data.feature_columns)),
        legacy_subwords=False,
        intents=tuple(sorted(count_intents([*corpus.train, *corpus.unlabelled]))),
        true_caser=TrueCaser.from_forms(written_forms) if get_task(run_config.task).restores_text else None,
    )


def resolve_embedder_config(run_config: RunConfig, corpus: Corpus) -> EmbedderConfig:
    """Return the embedder's config with its input size, or its pretrained model and revision, resolved.

    Args:
        run_config: The config of the run.
        corpus: The data, whose language selects the default pretrained model.
    """
    embedder = run_config.embedder
    if embedder.traits.is_numeric:
        return NumbersConfig(corpus.tokens[0].count(",") + 1)
    if (
        not isinstance(embedder, SubwordConfig | ContextualConfig | TransformerConfig)
        or run_config.init_from is not None
    ):
        return embedder
    task = get_task(run_config.task)
    name = embedder.name
    is_english_slu = task.has_intents and corpus.language == "en" and isinstance(embedder, ContextualConfig)
    if name is None and is_english_slu and Vocabulary.from_tokens(corpus.tokens).is_caseless:
        name = _UNCASED_MODEL
    elif name is None:
        name = _DEFAULT_MODELS[type(embedder)][corpus.language]
        if run_config.recipe.name == "original":
            name = _ORIGINAL_RECIPE_MODELS.get(name, name)
    file_name = TOKENIZER_FILE if embedder.traits.reads_words else "config.json"
    embedder = replace(embedder, name=name, revision=resolve_revision(name, embedder.revision, file_name))
    if isinstance(embedder, ContextualConfig) and embedder.layers is None:
        is_deep = run_config.recipe.name == "accurate" or task.is_stream
        layer_count = _DEEP_LAYER_COUNT if is_deep else _DEFAULT_LAYER_COUNTS[corpus.language]
        available_count = read_pretrained_config(name, embedder.revision).num_hidden_layers
        return replace(embedder, layers=min(layer_count, available_count))
    return embedder


def _describe_embedder(embedder: EmbedderConfig) -> str:
    if isinstance(embedder, ContextualConfig):
        return f"contextual, the first {embedder.layers} layers of {embedder.name}. recipe=fast tags faster."
    return ", ".join([embedder.component_name, *embedder.traits.input_paths.values()])


def _check_components(run_config: RunConfig) -> None:
    head = run_config.head
    if head is not None and is_built_in("head", head.name):
        raise SeqtagError(f"head={head.name} is built in. Select it with model=NAME.")
    if head is not None and run_config.model.head_traits.structure != "chain":
        raise SeqtagError(
            f"head={head.name} scores one tag per token, and model={run_config.model.name} scores spans. "
            "Use a token model, such as model=blstm_cnn_crf."
        )
    check_component_options("decoder", run_config.decoder.name, run_config.decoder.options)


def _check_sequence_lengths(corpus: Corpus, window: int) -> None:
    """A label can depend on every earlier step, so a sequence of numbers is never split into windows."""
    splits = [corpus.train, *corpus.held_out.values()]
    max_length = max(len(sentence.tokens) for documents in splits for sentence in flatten_sentences(documents))
    if max_length > window:
        raise SeqtagError(f"A sequence of {max_length:,} steps is longer than model.window={window}. Increase it.")
