"""A Hugging Face token-classification model as a teacher."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from typing_extensions import override

from seqtag.core.errors import SeqtagError
from seqtag.core.records import Passage
from seqtag.features.batches import Arrays, build_length_batches, compute_offsets
from seqtag.features.hub import get_model_file, get_model_fingerprint, resolve_revision
from seqtag.features.saved_files import read_json
from seqtag.features.subword_features import SubwordFeatures
from seqtag.inference.model_download import HUB_PREFIX as HUB_PREFIX
from seqtag.inference.torch_backend import convert_to_tensors
from seqtag.kernels.jit import Floats
from seqtag.models.embedders.pretrained_encoder import import_transformers, load_pretrained_model
from seqtag.nn.dense import Dense
from seqtag.tasks.task import get_task
from seqtag.training.config.schema import RunConfig
from seqtag.training.lightning.devices import get_inference_device, get_precision
from seqtag.training.transfer.tag_probabilities import TagDecoder
from seqtag.training.transfer.teacher_protocol import (
    MIN_PROBABILITY,
    Teacher,
    TeacherPrediction,
    normalize_probabilities,
)

CONFIG_FILE = "config.json"
_GPU_BATCH_SUBWORDS = 16_384


class _ClassifierConfig(msgspec.Struct):
    architectures: list[str] | None = None
    id2label: dict[int, str] = msgspec.field(default_factory=lambda: {0: "LABEL_0", 1: "LABEL_1"})


class HuggingFaceTeacher(Teacher):
    """Labels each sentence separately. A word has the tag probabilities of its first subword.

    Args:
        location: `hf://NAME`, `hf://NAME@REVISION` or a directory, with or without `hf://`.
        run_config: The student's config, for its task, its device and `data.tag_names`.
    """

    def __init__(self, location: str, run_config: RunConfig) -> None:
        task = get_task(run_config.task)
        if task.is_stream or task.is_numeric or run_config.data.feature_columns:
            raise SeqtagError(
                f"teacher={location} labels the words of sentences, so it needs a task such as ner or pos, "
                "and no data.feature_columns."
            )
        self.trainer_config = run_config.trainer
        self.model: Any = None
        with _rename_embedder_keys():
            self.model_name, self.revision = _resolve_location(location)
            config = read_json(get_model_file(self.model_name, CONFIG_FILE, self.revision), _ClassifierConfig)
        self.name = self.model_name if self.revision is None else f"{HUB_PREFIX}{self.model_name}@{self.revision}"
        tags = _get_tags(config, location, run_config.data.tag_names)
        self.decoder = TagDecoder(tags, per_token=task.per_token)
        self.labels = self.decoder.labels
        if not task.per_token and not self.decoder.has_outside_tag:
            raise SeqtagError(
                f"teacher={location} has no tag O: it has {', '.join(tags[:5])}. For one label per token, use task=pos."
            )

    @override
    def compute_fingerprint(self) -> str:
        return get_model_fingerprint(self.model_name, self.revision)

    @override
    def load_weights(self) -> None:
        if self.model is not None:
            return
        auto_class = import_transformers().AutoModelForTokenClassification
        with _rename_embedder_keys():
            model, subwords, special_tokens = load_pretrained_model(self.model_name, self.revision, None, auto_class)
        for layer in model.modules():
            if type(layer) is torch.nn.Linear:
                layer.__class__ = Dense
        dtype = torch.bfloat16 if get_precision(self.trainer_config) == "bf16-mixed" else torch.float32
        self.model = model.to(get_inference_device(self.trainer_config), dtype).eval()
        self.features = SubwordFeatures(subwords, special_tokens, recase=False)

    @override
    def predict_passages(self, passages: Sequence[Passage]) -> list[TeacherPrediction]:
        sentences = list(map(tuple, chain.from_iterable(passages)))
        distinct_sentences = list(dict.fromkeys(sentences))
        predictions = {
            distinct_sentences[index]: self._decode_sentence(probabilities)
            for index, probabilities in self.compute_tag_probabilities(distinct_sentences)
        }
        return [predictions[sentence] for sentence in sentences]

    def compute_tag_probabilities(self, sentences: Sequence[Sequence[str]]) -> Iterator[tuple[int, Floats]]:
        """Yield each sentence's index and its probabilities, shape (token_count, tag_count), in order of length.

        Args:
            sentences: The tokens of each sentence. One that exceeds the model's limit is read in overlapping windows.
        """
        device = self.model.device
        sizes = [self.features.measure_passage([sentence]) for sentence in sentences]
        batch_size = self.features.batch_size if device.type == "cpu" else _GPU_BATCH_SUBWORDS
        for indices in build_length_batches(sizes, batch_size):
            arrays = self.features([[sentences[index]] for index in indices])
            inputs = convert_to_tensors({name: arrays[name] for name in ("input_ids", "attention_mask")}, device)
            with torch.inference_mode():
                probabilities = self.model(**inputs).logits.flatten(0, 1).float().softmax(1).numpy(force=True)
            word_probabilities = probabilities[self._find_first_subwords(arrays)]
            yield from zip(indices, np.split(word_probabilities, arrays["lengths"].cumsum()[:-1]), strict=True)

    def _find_first_subwords(self, arrays: Arrays) -> list[int]:
        """Return the flat index of each word's first subword. Fine-tuning tags it even if it is only a space."""
        ids = arrays["input_ids"].ravel().tolist()
        strip_space = self.features.subwords.strip_space
        return [
            index - 1 if len(strip_space(tuple(ids[index - 1 : index + 1]))) == 1 else index
            for index in arrays["subwords"][compute_offsets(arrays["subword_counts"])].tolist()
        ]

    def _decode_sentence(self, probabilities: Floats) -> TeacherPrediction:
        marginals = self.decoder.compute_marginals(probabilities, min(MIN_PROBABILITY, 0.5 / probabilities.shape[1]))
        if not self.decoder.has_outside_tag:
            marginals = normalize_probabilities(marginals)
        return self.decoder.decode_mentions(probabilities), marginals


def _resolve_location(location: str) -> tuple[str, str | None]:
    """Return an absolute directory and None, or a name on the hub and its commit."""
    name = location.removeprefix(HUB_PREFIX)
    if not name:
        raise SeqtagError(f"teacher={location} names no model. Write teacher=hf://USER/NAME.")
    if Path(name).expanduser().is_dir():
        return str(Path(name).expanduser().absolute()), None
    name, _, revision = name.partition("@")
    return name, resolve_revision(name, revision or None, CONFIG_FILE)


def _get_tags(config: _ClassifierConfig, location: str, tag_names: Sequence[str]) -> Sequence[str]:
    architectures = config.architectures or []
    if architectures and not any(name.endswith("TokenClassification") for name in architectures):
        raise SeqtagError(
            f"teacher={location} is a {architectures[0]}, not a token-classification model. "
            "Choose one that is fine-tuned for the task, such as hf://dslim/bert-base-NER."
        )
    tags = [tag for _, tag in sorted(config.id2label.items())]
    if not all(re.fullmatch(r"LABEL_\d+", tag) for tag in tags):
        return tags
    if len(tag_names) != len(tags):
        raise SeqtagError(
            f"teacher={location} does not name its {len(tags)} tags. List them in order: data.tag_names=[O,B-PER,...]."
        )
    return tag_names


@contextmanager
def _rename_embedder_keys() -> Iterator[None]:
    """The hub's error messages name the `embedder` keys, and a teacher has its own key."""
    try:
        yield
    except SeqtagError as error:
        message = str(error).partition(" Alternatively, ")[0]
        raise SeqtagError(
            message.replace("embedder.name", "teacher").replace("embedder.revision=", "revision ")
        ) from None
