"""Sequence labelling with CRF and span models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from seqtag.core.errors import SeqtagError
from seqtag.core.garbage_collection import pause_garbage_collector
from seqtag.core.openmp import limit_spin_wait
from seqtag.core.prediction import Prediction, Span

if TYPE_CHECKING:
    from seqtag.decoders.selection import select_spans
    from seqtag.export.contract import check_component
    from seqtag.inference.loading import load
    from seqtag.inference.model_evaluation import evaluate_model
    from seqtag.inference.tagger import Tagger
    from seqtag.models.registry import register_component
    from seqtag.structs.chain.crf import CRF
    from seqtag.training.lightning.data_module import TaggingDataModule
    from seqtag.training.lightning.factory import build_modules
    from seqtag.training.lightning.module import TaggingModule
    from seqtag.training.run import Run, train

__version__ = "0.3.0"
__all__ = [
    "CRF",
    "Prediction",
    "Run",
    "SeqtagError",
    "Span",
    "Tagger",
    "TaggingDataModule",
    "TaggingModule",
    "build_modules",
    "check_component",
    "evaluate_model",
    "load",
    "register_component",
    "select_spans",
    "train",
]

# These modules are imported on first use, so that `seqtag --help` and `seqtag score` do not import torch or numba.
_LAZY_MODULES = {
    "CRF": "seqtag.structs.chain.crf",
    "Run": "seqtag.training.run",
    "Tagger": "seqtag.inference.tagger",
    "TaggingDataModule": "seqtag.training.lightning.data_module",
    "TaggingModule": "seqtag.training.lightning.module",
    "build_modules": "seqtag.training.lightning.factory",
    "check_component": "seqtag.export.contract",
    "evaluate_model": "seqtag.inference.model_evaluation",
    "load": "seqtag.inference.loading",
    "register_component": "seqtag.models.registry",
    "select_spans": "seqtag.decoders.selection",
    "train": "seqtag.training.run",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module 'seqtag' has no attribute {name!r}")
    with limit_spin_wait(), pause_garbage_collector():
        return getattr(import_module(_LAZY_MODULES[name]), name)


def __dir__() -> list[str]:
    return __all__
