"""From a config to a model, a corpus, and the two Lightning modules that train on them."""

import logging
from collections.abc import Iterable
from typing import Any

import torch

from seqtag.core.errors import SeqtagError
from seqtag.data.corpus import Corpus, report_low_token_coverage, report_unknown_labels
from seqtag.data.intents import report_unscored_intents
from seqtag.inference.model_directory import load_model
from seqtag.inference.torch_state import preserve_torch_state
from seqtag.models.embedders.config import get_embedder_traits
from seqtag.models.model import Model
from seqtag.models.span_limits import report_unreachable_spans
from seqtag.tasks.task import get_task
from seqtag.training.config.composition import check_config, compose_config, expand_overrides
from seqtag.training.config.overrides import parse_override
from seqtag.training.config.schema import RunConfig
from seqtag.training.config.trainer_options import parse_trainer_options
from seqtag.training.lightning.data_module import TaggingDataModule
from seqtag.training.lightning.examples import Examples
from seqtag.training.lightning.module import ModuleConfig, TaggingModule
from seqtag.training.lightning.word_prediction import WordPrediction
from seqtag.training.model_factory import build_model
from seqtag.training.resource_cache import ResourceCache
from seqtag.training.stages import check_single_stage
from seqtag.training.transfer.intents import replay_old_intents
from seqtag.training.transfer.replay import add_replay_data
from seqtag.training.transfer.warm_start import expand_model

log = logging.getLogger(__name__)

_RUN_SECTIONS = ("run_dir", "trainer", "logger", "callbacks")
_MODULE_KEYS = (
    "trainer.batch_sentences",
    "trainer.batch_tokens",
    "trainer.cuda_graphs",
    "trainer.gradient_clip_algorithm",
    "trainer.gradient_clip_val",
    "trainer.min_batches",
    "trainer.recasing",
    "trainer.word_noise",
    "trainer.word_prediction",
)


def build_modules(
    *overrides: str,
    train: Iterable[Any] | None = None,
    dev: Iterable[Any] | None = None,
    test: Iterable[Any] | None = None,
) -> tuple[TaggingModule, TaggingDataModule]:
    """Return an untrained module and its data, for the caller's own `pytorch_lightning.Trainer`.

    Args:
        overrides: The settings of the command, such as `"task=ner"` and `"data.dir=corpus"`. Those that configure
            a Trainer or a run directory do not apply, and a warning names them.
        train: Records instead of a file: (tokens, tags) pairs, (text, spans) pairs, dictionaries or a DataFrame.
        dev: The same for the dev set.
        test: The same for the test set.

    Raises:
        SeqtagError: A setting or the data is invalid.
    """
    parsed_overrides = expand_overrides([parse_override(text) for text in overrides])
    keys = [override.key_or_group for override in parsed_overrides]
    if "resume" in keys:
        raise SeqtagError("build_modules does not take resume=. Pass ckpt_path= to Trainer.fit.")
    resources = ResourceCache.from_records(train=train, dev=dev, test=test)
    config = check_config(compose_config(parsed_overrides, has_lists=bool(resources.records_by_split)))
    parse_trainer_options(config.trainer)  # Fails before the data is read.
    if unused_keys := [key for key in keys if key.partition(".")[0] in _RUN_SECTIONS and key not in _MODULE_KEYS]:
        log.warning("build_modules does not apply %s. Configure your Trainer instead.", ", ".join(unused_keys))
    check_single_stage(config, resources.get_corpus(config), "build_modules")
    with preserve_torch_state():
        return assemble_modules(*prepare_run(config, resources), config)


def prepare_run(config: RunConfig, resources: ResourceCache, corpus: Corpus | None = None) -> tuple[Model, Corpus]:
    """Seed torch, and return the initial model and the corpus. Log what the model cannot learn from that corpus.

    Args:
        config: The run's config.
        resources: Caches the corpus and the vectors.
        corpus: The data, if an earlier stage has prepared it.
    """
    base_model = None if config.init_from is None else load_model(config.init_from)
    corpus = corpus or resources.get_distilled_corpus(config)
    if base_model is not None:
        corpus = replay_old_intents(add_replay_data(corpus, base_model), base_model, str(config.init_from))
    if corpus.unscored_labels and config.teacher is not None:
        raise SeqtagError(
            f"The teacher is missing the labels {', '.join(corpus.unscored_labels)}, which the model would forget. "
            "Omit teacher or init_from."
        )
    torch.default_generator.manual_seed(config.seed)
    model = build_model(config, corpus, resources) if base_model is None else expand_model(base_model, config, corpus)
    model.embedder.enable_feature_cache(resources.feature_directory)
    for split, documents in {"train": corpus.train, **corpus.held_out}.items():
        report_unknown_labels(split, documents, model.model_config.labels)
        report_unscored_intents(split, documents, model.model_config.intents)
        report_unreachable_spans(split, documents, model.model_config.model, config.decoder.name)
    if not get_task(config.task).is_numeric:
        report_low_token_coverage(corpus)
    return model, corpus


def assemble_modules(model: Model, corpus: Corpus, config: RunConfig) -> tuple[TaggingModule, TaggingDataModule]:
    """Wrap a model and a corpus in their Lightning modules.

    Args:
        model: The model of `prepare_run`.
        corpus: The corpus of `prepare_run`.
        config: The run's config.
    """
    word_prediction = None
    # A transformer has already read the next word.
    reads_words = get_embedder_traits(model.model_config.embedder).reads_words
    if config.trainer.word_prediction and model.encoder.layers and reads_words:
        word_prediction = WordPrediction(model.encoder.first_layer_output_dim, corpus.tokens)
    options = parse_trainer_options(config.trainer)
    module_config = ModuleConfig(
        optimizer=config.optimizer,
        gradient_clip_val=options.gradient_clip_val,
        gradient_clip_algorithm=options.gradient_clip_algorithm,
        word_prediction_weight=0.0 if word_prediction is None else config.trainer.word_prediction,
        unscored_labels=corpus.unscored_labels,
        has_gold_dev=corpus.dev_name == "dev",
    )
    examples = Examples(
        corpus.get_training_documents(), model, word_prediction, config.trainer.recasing, config.trainer.word_noise
    )
    if model.model_config.embedder.traits.has_frozen_encoder:
        examples.augment_once()
    module = TaggingModule(model, module_config, corpus.held_out["dev"], word_prediction)
    module.uses_cuda_graphs = config.trainer.cuda_graphs
    return module, TaggingDataModule(examples, corpus.held_out, config)
