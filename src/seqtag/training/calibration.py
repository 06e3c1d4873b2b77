"""Fitting a model's confidences to its dev set."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cache

from msgspec.structs import replace

from seqtag.core.records import Document, Passage
from seqtag.decoders.confidence import Calibration
from seqtag.features.batches import Arrays
from seqtag.inference.evaluation import evaluate_documents
from seqtag.inference.tagger import Tagger
from seqtag.inference.torch_backend import TorchBackend, create_backend
from seqtag.models.embedders.config import get_embedder_traits
from seqtag.models.model import Model


class _CachingBackend(TorchBackend):
    """Keeps its outputs, because a run tags dev twice and a transformer takes minutes for each pass."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._compute_outputs = cache(super().__call__)

    def __call__(self, passages: Sequence[Passage]) -> Arrays:
        return self._compute_outputs(tuple(tuple(map(tuple, passage)) for passage in passages))


def build_calibrated_tagger(
    model: Model, documents: Sequence[Document], unscored_labels: Collection[str], *, cache_outputs: bool = False
) -> Tagger:
    """Return a tagger whose model config holds a calibration fitted to `documents`. `model` is not changed.

    Args:
        model: A model in evaluation mode.
        documents: The dev set.
        unscored_labels: Labels that `documents` do not annotate.
        cache_outputs: Whether the caller will tag `documents` again.
    """
    is_transformer = get_embedder_traits(model.model_config.embedder).learning_rate is not None
    # Tokens that differ only in their feature columns are equal as cache keys.
    is_cached = cache_outputs and is_transformer and not model.model_config.features
    backend = _CachingBackend(model) if is_cached else create_backend(model)
    backend.model_config = replace(model.model_config, calibration=Calibration(), intent_calibration=Calibration())
    evaluation = evaluate_documents(Tagger(backend), documents, unscored_labels)
    backend.model_config = replace(
        model.model_config,
        calibration=Calibration.from_outcomes(*evaluation.outcomes),
        intent_calibration=Calibration.from_outcomes(*evaluation.intent_outcomes),
    )
    return Tagger(backend)


@contextmanager
def use_evaluation_mode(model: Model) -> Iterator[None]:
    """Put `model` in evaluation mode, and restore the mode of each submodule on exit.

    Args:
        model: A model that may be trained further.
    """
    modes = [(layer, layer.training) for layer in model.modules()]
    model.eval()
    try:
        yield
    finally:
        for layer, is_training in modes:
            layer.training = is_training
