"""Expanding a trained model for the words and labels of a new training set."""

from collections.abc import Sequence
from typing import cast

import msgspec
import torch
from torch import Tensor

from seqtag.core.errors import SeqtagError
from seqtag.core.records import flatten_sentences
from seqtag.data.corpus import Corpus
from seqtag.models.config import ModelConfig
from seqtag.models.heads.protocol import AuxiliaryHead
from seqtag.models.model import Model
from seqtag.text.conventions import extend_word_tokenizer
from seqtag.training.config.schema import RunConfig
from seqtag.training.model_factory import build_model_config

_NEW_LABEL_BIAS = -3.0


def expand_model(old: Model, run_config: RunConfig, corpus: Corpus) -> Model:
    """Return a model that predicts what `old` does. A new word starts as the unknown word, and a new label as O.

    Args:
        old: The trained model of `init_from`.
        run_config: The config of the new run.
        corpus: The new training data.
    """
    model_config = _merge_configs(old.model_config, build_model_config(run_config, corpus), corpus)
    new = Model(model_config, old.embedder.expand_vocabulary(model_config.model, corpus.tokens))
    old_weights = old.state_dict()
    weights = new.state_dict()
    for key, initial_weight in weights.items():
        if key not in old_weights and key.startswith("auxiliary_heads."):  # Only the new data has that head's targets.
            continue
        if key not in old_weights:
            raise SeqtagError(f"init_from cannot initialize the weight {key}: the trained model does not have it.")
        if old_weights[key].shape == initial_weight.shape:
            weights[key] = old_weights[key]
        elif initial_weight.is_floating_point():  # Others, such as a CRF's constraints, follow from the labels.
            weights[key] = _expand_weight(key, old_weights[key], initial_weight.shape, old, new)
    new.load_state_dict(weights)
    return new.train()


def _merge_configs(old: ModelConfig, new: ModelConfig, corpus: Corpus) -> ModelConfig:
    # The document memory and the span width determine the shapes of weights.
    architecture = msgspec.structs.replace(new.model, context=old.model.context, max_width=old.model.max_width)
    sentences = [sentence.tokens for sentence in flatten_sentences(corpus.train)]
    return msgspec.structs.replace(
        new,
        model=architecture,
        labels=list(dict.fromkeys([*old.labels, *new.labels])),
        intents=tuple(dict.fromkeys([*old.intents, *new.intents])),
        outside=old.outside or new.outside,
        word_tokenizer=extend_word_tokenizer(old.word_tokenizer, sentences),
        language=old.language,
        features=old.features,
        legacy_subwords=old.legacy_subwords,
        true_caser=new.true_caser if old.true_caser is None else old.true_caser.merge_forms(new.true_caser),
    )


def _expand_weight(key: str, weight: Tensor, new_shape: torch.Size, old: Model, new: Model) -> Tensor:
    """Move the trained values of each axis whose size changed to their new indices."""
    for axis, sizes in enumerate(zip(weight.shape, new_shape, strict=True)):
        if sizes[0] == sizes[1]:
            continue
        for old_entries, new_entries in zip(_get_axis_entries(old, key), _get_axis_entries(new, key), strict=True):
            if (len(old_entries), len(new_entries)) == sizes:
                if key.startswith(
                    "auxiliary_heads."
                ):  # It has no O, and a copy of one class would be confused with it.
                    weight = torch.cat([weight, weight.mean(axis, keepdim=True)], axis)
                    old_entries = [*old_entries, None]
                weight = _reindex_axis(weight, axis, old_entries, new_entries, is_bias=key.endswith("bias"))
                break
        else:
            raise SeqtagError(
                f"init_from cannot expand axis {axis} of the weight {key} from size {sizes[0]} to {sizes[1]}. "
                "An axis that depends on the data must have exactly the size word_count, character_count or tag_count."
            )
    return weight


def _get_axis_entries(model: Model, key: str) -> list[Sequence[object]]:
    component_name, _, weight_key = key.partition(".")
    if component_name == "head":
        return model.head.get_axis_entries(weight_key)
    if component_name == "auxiliary_heads":
        output_name, _, weight_key = weight_key.partition(".")
        return cast(AuxiliaryHead, model.auxiliary_heads[output_name]).get_axis_entries(weight_key)
    return model.embedder.get_axis_entries(weight_key) if component_name == "embedder" else []


def _reindex_axis(
    weight: Tensor, axis: int, old_entries: Sequence[object], new_entries: Sequence[object], *, is_bias: bool
) -> Tensor:
    """A new entry copies the unknown entry, None, or else index 0. Its bias is lowered, so that it is not predicted."""
    old_indices = {entry: index for index, entry in enumerate(old_entries)}
    default_index = old_indices.get(None, 0)
    weight = weight.index_select(axis, torch.tensor([old_indices.get(entry, default_index) for entry in new_entries]))
    if is_bias:
        weight = weight + torch.tensor([0.0 if entry in old_indices else _NEW_LABEL_BIAS for entry in new_entries])
    return weight
