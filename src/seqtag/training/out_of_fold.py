"""Span probabilities for each annotated sentence, from a model that was not trained on it."""

import logging
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch

from seqtag.core.errors import SeqtagError
from seqtag.core.records import Sentence, flatten_sentences
from seqtag.data.corpus import Corpus
from seqtag.data.folds import assign_folds, select_folds
from seqtag.inference.span_predictor import ScoredMentions, SpanPredictor
from seqtag.inference.torch_backend import create_backend
from seqtag.inference.torch_state import preserve_torch_state
from seqtag.models.config import ModelConfig
from seqtag.models.model import Model
from seqtag.tasks.task import get_task
from seqtag.training.config.composition import check_config, compose_config, expand_overrides
from seqtag.training.config.overrides import create_override, parse_override
from seqtag.training.config.schema import RunConfig
from seqtag.training.lightning import devices
from seqtag.training.lightning.factory import assemble_modules
from seqtag.training.lightning.fit import fit_steps
from seqtag.training.lightning.schedule import build_schedule
from seqtag.training.resource_cache import ResourceCache

log = logging.getLogger(__name__)

FOLD_COUNT = 5
STEP_FRACTION = 0.5
"""The steps of each fold, relative to a full training. A model learns regularities first, and wrong labels last."""

# The records come from one file, and a fold has no dev set, run directory or other model that may have seen them.
_INAPPLICABLE_KEYS = re.compile(
    r"run_dir|resume|init_from|teacher|decoder\.threshold|(logger|callbacks)(\..*)?"
    r"|data\.(dir|train|dev|test|unlabelled|dataset|subset|holdout|fold|fold_count)"
    r"|trainer\.(patience|keep_best|checkpoint_seconds|val_check_interval|check_val_every_n_epoch"
    r"|num_sanity_val_steps|enable_model_summary|profiler)"
)


def compose_fold_config(path: str, settings: Sequence[str]) -> RunConfig:
    """Return the config for training on the folds of one file, or raise for a setting that would have no effect.

    Args:
        path: The annotated file or directory.
        settings: Hydra overrides, such as `task=pos`.
    """
    overrides = [parse_override(text) for text in settings]
    for override in expand_overrides(overrides):
        if override.value() is not None and _INAPPLICABLE_KEYS.fullmatch(override.key_or_group):
            raise SeqtagError(
                f"{override.key_or_group} has no effect on audit, which trains new models on the folds of {path} "
                "alone and saves none. Remove it."
            )
    config = check_config(
        compose_config([*overrides, create_override("data.train", path), create_override("data.holdout", 0)])
    )
    if get_task(config.task).is_stream:
        raise SeqtagError(
            f"task={config.task.name} learns from a text's own punctuation, so it has no annotated records."
        )
    if len(devices.get_device_indices(config.trainer)) > 1:
        raise SeqtagError(f"audit trains on one device, not trainer.devices={config.trainer.devices}. Remove it.")
    return config


def predict_out_of_fold(
    config: RunConfig, model_config: ModelConfig, corpus: Corpus, floor: float
) -> Iterator[tuple[Sentence, ScoredMentions]]:
    """Train one model per fold, and yield each sentence of that fold with its spans whose probability reaches `floor`.

    Args:
        config: The training settings.
        model_config: The config of a model for the whole corpus, so that every fold has all labels.
        corpus: Its training documents are divided into folds.
        floor: The minimum probability of a span.
    """
    fold_indices = assign_folds(corpus.train, FOLD_COUNT)
    resources = ResourceCache()
    for fold_index in range(FOLD_COUNT):
        log.info("Training fold %d of %d", fold_index + 1, FOLD_COUNT)
        train = select_folds(corpus.train, fold_indices, set(range(FOLD_COUNT)) - {fold_index})
        held_out = select_folds(corpus.train, fold_indices, {fold_index})
        model = _train_model(config, model_config, replace(corpus, train=train, held_out={"dev": held_out}), resources)
        passages = ([sentence.tokens for sentence in document.sentences] for document in held_out)
        results = SpanPredictor(create_backend(model)).predict_with_alternatives(passages, floor)
        yield from zip(flatten_sentences(held_out), (alternatives for _, alternatives in results), strict=True)


def _train_model(config: RunConfig, model_config: ModelConfig, corpus: Corpus, resources: ResourceCache) -> Model:
    """Return the final weights. Selecting an epoch on the held-out fold would leak its labels."""
    with preserve_torch_state(devices.get_device_indices(config.trainer) if devices.uses_gpu(config.trainer) else []):
        torch.default_generator.manual_seed(config.seed)
        model = Model.build_for_training(model_config, corpus.tokens, resources.get_vectors(model_config.embedder))
        model.embedder.enable_feature_cache()
        module, data_module = assemble_modules(model, corpus, config)
        step_count = math.ceil(STEP_FRACTION * build_schedule(data_module, corpus, config.trainer).total_steps)
        fit_steps(module, data_module, config.trainer, step_count)
    return model.to(devices.get_inference_device(config.trainer)).eval()
