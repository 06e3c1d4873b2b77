"""Selecting the teacher that a config names, and a seqtag model as a teacher."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from typing_extensions import override

from seqtag.core.errors import SeqtagError
from seqtag.core.records import Passage
from seqtag.inference.model_directory import MODEL_FILE, load_model, read_model_config
from seqtag.inference.span_predictor import ScoredMentions, SpanPredictor
from seqtag.inference.torch_backend import create_backend
from seqtag.models.embedders.config import TransformerConfig
from seqtag.tasks.task import get_task
from seqtag.training.config.schema import RunConfig
from seqtag.training.lightning.devices import get_inference_device, get_precision
from seqtag.training.run_directory import hash_model_directory
from seqtag.training.transfer.hugging_face_teacher import CONFIG_FILE, HUB_PREFIX, HuggingFaceTeacher
from seqtag.training.transfer.intents import predict_intents
from seqtag.training.transfer.teacher_protocol import (
    MIN_PROBABILITY,
    Teacher,
    TeacherPrediction,
    normalize_probabilities,
)


def open_teacher(run_config: RunConfig) -> Teacher:
    """Return the teacher of a run, after checking that it suits the task. Its weights are not loaded yet.

    Args:
        run_config: The run's config, which must have a `teacher`.
    """
    assert run_config.teacher is not None
    directory = Path(run_config.teacher).expanduser()
    is_hugging_face_directory = (directory / CONFIG_FILE).is_file() and not (directory / MODEL_FILE).is_file()
    if run_config.teacher.startswith(HUB_PREFIX) or is_hugging_face_directory:
        return HuggingFaceTeacher(run_config.teacher, run_config)
    if not directory.exists():
        raise SeqtagError(
            f"teacher={run_config.teacher} was not found: no such directory. Pass a finished run's directory, "
            "or hf://USER/NAME for a model on the Hugging Face Hub."
        )
    return SeqtagTeacher(directory, run_config)


class SeqtagTeacher(Teacher):
    """Labels text with a trained seqtag model.

    Args:
        path: A run directory or a model directory.
        run_config: The student's config, for its task and its device.
    """

    def __init__(self, path: Path, run_config: RunConfig) -> None:
        self.directory, model_config = read_model_config(path)
        if not get_task(model_config.task).has_same_targets(get_task(run_config.task)):
            raise SeqtagError(f"The teacher is a model of task={model_config.task.name}, not {run_config.task.name}.")
        if len(model_config.features) != len(run_config.data.feature_columns):
            columns = list(model_config.column_config.feature_columns)
            raise SeqtagError(f"The teacher reads data.feature_columns={columns}. Use the same value.")
        self.name = str(path.absolute())
        self.labels = sorted(model_config.labels)
        self.word_tokenizer = model_config.word_tokenizer
        self.trainer_config = run_config.trainer
        self.predictor: SpanPredictor | None = None

    @override
    def compute_fingerprint(self) -> str:
        return hash_model_directory(self.directory)

    @override
    def load_weights(self) -> None:
        if self.predictor is not None:
            return
        model = load_model(self.directory).to(get_inference_device(self.trainer_config))
        is_transformer = isinstance(model.model_config.embedder, TransformerConfig)
        if is_transformer and get_precision(self.trainer_config) == "bf16-mixed":
            model.embedder.bfloat16()
        self.predictor = SpanPredictor(create_backend(model))

    @override
    def predict_passages(self, passages: Sequence[Passage]) -> list[TeacherPrediction]:
        assert self.predictor is not None
        return [
            (tuple(mention for mention, _ in predicted), alternatives)
            for predicted, alternatives in predict_soft_labels(self.predictor, passages)
        ]

    @override
    def predict_intents(self, passages: Sequence[Passage]) -> list[str]:
        assert self.predictor is not None
        return predict_intents(self.predictor, passages)


def predict_soft_labels(
    predictor: SpanPredictor, passages: Iterable[Passage]
) -> Iterator[tuple[ScoredMentions, ScoredMentions]]:
    """Yield each sentence's predicted mentions, and all its mentions with at least `MIN_PROBABILITY`.

    The second list is empty for a model with the `nested` decoder.

    Args:
        predictor: The model.
        passages: The tokens of consecutive sentences.
    """
    for predicted, alternatives in predictor.predict_with_alternatives(passages, MIN_PROBABILITY):
        if not predictor.model_config.outside:  # Each token needs a label, so renormalize after the threshold.
            alternatives = normalize_probabilities(sorted({**dict(predicted), **dict(alternatives)}.items()))
        yield predicted, [] if predictor.decoder_name == "nested" else alternatives
