"""Scoring a saved model on annotated data: `seqtag.evaluate_model`, and the steps that the commands share with it."""

import logging
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from seqtag.core.errors import SeqtagError
from seqtag.data.annotations import BufferedFile, InMemoryRecords, Source, read_annotations
from seqtag.data.config import Column, ColumnConfig
from seqtag.data.corpus import report_unknown_labels
from seqtag.data.formats.protocol import Annotations, ReadRequest
from seqtag.data.intents import report_unscored_intents
from seqtag.decoders.custom import ScoreFunction
from seqtag.decoders.thresholds import Threshold
from seqtag.inference.evaluation import Evaluation, evaluate_documents
from seqtag.inference.loading import load
from seqtag.inference.rule_files import RuleSource
from seqtag.inference.tagger import Tagger
from seqtag.models.config import ModelConfig
from seqtag.models.span_limits import report_unreachable_spans
from seqtag.tasks.read_options import build_column_config, check_options_used, format_flag
from seqtag.tasks.task import get_task

log = logging.getLogger(__name__)


def evaluate_model(
    model: str | os.PathLike[str] | Tagger,
    data: str | os.PathLike[str] | Iterable[Any],
    *,
    decoder: str | ScoreFunction | None = None,
    threshold: Threshold | None = None,
    rules: RuleSource | None = None,
    device: str | None = None,
    token_column: Column | None = None,
    tag_column: Column | None = None,
    feature_columns: Sequence[Column] | None = None,
    tag_names: Sequence[str] | None = None,
    unknown_tag: str | None = None,
    format: str | None = None,
    encoding: str | None = None,
) -> dict[str, Any]:
    """Score a model on annotated data. An option that has no effect raises `SeqtagError`.

    Args:
        model: A run directory, a model directory, or a `Tagger`.
        data: A path in any supported format, an iterable of records, or a pandas DataFrame.
        decoder: As for `seqtag.load`. Only valid if `model` is a path.
        threshold: As for `seqtag.load`. Only valid if `model` is a path.
        rules: As for `seqtag.load`. Only valid if `model` is a path.
        device: As for `seqtag.load`. Only valid if `model` is a path.
        token_column: The name or zero-based index of the tokens or the text. The default is that of training.
        tag_column: The name or zero-based index of the gold tags. The default is that of training.
        feature_columns: The feature columns, if their names or indices differ from those of training.
        tag_names: The tag that each integer tag stands for, starting from 0.
        unknown_tag: The tag of a token that was not annotated, which is `?` by default.
        format: The file format, which is detected by default.
        encoding: The file encoding, which is UTF-8 by default.

    Returns:
        The dict that `seqtag evaluate --json` prints. It has `precision`, `recall`, `f1`, `support`, `f1_interval`,
        `accuracy`, `tokens`, `mode`, the scores by label under `types`, and any error rates of the task.
        With intents it also has `intent_accuracy`, `frame_accuracy`, `joint_f1`, `intent_support` and
        `intent_confusions`.
    """
    source = _resolve_source(data)
    tagger = _resolve_tagger(model, {"decoder": decoder, "threshold": threshold, "rules": rules, "device": device})
    reader_options = {
        "token_column": token_column,
        "tag_column": tag_column,
        "feature_columns": feature_columns,
        "tag_names": tag_names,
        "unknown_tag": unknown_tag,
        "format": format,
        "encoding": encoding,
    }
    return evaluate_source(tagger, source, reader_options, lambda name: f"{name}=").counts.compute_split_scores()


def evaluate_source(
    tagger: Tagger,
    source: Source | BufferedFile,
    reader_options: Mapping[str, Any],
    format_option: Callable[[str], str] = format_flag,
    *,
    with_candidates: bool = False,
) -> Evaluation:
    """Read gold annotations, tag them, and warn about whatever makes the score misleading.

    Args:
        tagger: The model.
        source: A path, or records in memory.
        reader_options: Values by `ColumnConfig` field name. None means the value that training used.
        format_option: Maps an option's name to the spelling that error messages use.
        with_candidates: As for `evaluate_documents`.
    """
    model_config = tagger.model_config
    column_config = build_column_config(reader_options, model_config.column_config)
    is_inherited = reader_options.get("tag_column") is None
    annotations = read_gold_annotations(model_config, source, column_config, is_inherited=is_inherited)
    is_file = not isinstance(source, InMemoryRecords)
    if not is_file:
        annotations = replace(annotations, ignored_options=annotations.ignored_options | {"format", "encoding"})
    check_options_used(reader_options, [annotations], format_option)
    name = annotations.source
    report_unknown_labels(name, annotations.documents, tagger.labels)
    report_unscored_intents(name, annotations.documents, model_config.intents)
    report_unreachable_spans(name, annotations.documents, model_config.model, tagger.span_predictor.decoder_name)
    evaluation = evaluate_documents(tagger, annotations.documents, with_candidates=with_candidates)
    # Column files and punctuated text have no field that could mark them as predictions.
    scores = evaluation.counts.compute_split_scores()
    if is_file and scores["f1"] == scores.get("intent_accuracy", 1) == 1:
        log.warning("%s equals the model's predictions. If the model wrote it, this score is invalid.", name)
    return evaluation


def read_gold_annotations(
    model_config: ModelConfig, source: Source | BufferedFile, column_config: ColumnConfig, *, is_inherited: bool
) -> Annotations:
    """Read gold annotations with the task, labels and word tokenizer of a model.

    Args:
        model_config: The model's config.
        source: A path, or records in memory.
        column_config: The columns, format and encoding to read.
        is_inherited: Whether the tag column comes from the model's training data, and was not chosen for `source`.
    """
    feature_count = len(model_config.features)
    if len(column_config.feature_columns) != feature_count:
        raise SeqtagError(f"The model takes {feature_count} feature column(s). Name as many, or none.")
    task = get_task(model_config.task)
    request = ReadRequest(
        task, column_config, model_config.labels, model_config.word_tokenizer, is_column_config_inherited=is_inherited
    )
    return read_annotations(source, request)


def _resolve_source(data: str | os.PathLike[str] | Iterable[Any]) -> Source:
    if isinstance(data, str | os.PathLike):
        return data
    if isinstance(data, bytes | Mapping) or not isinstance(data, Iterable):
        raise SeqtagError(f"data must be a path, a list of records or a DataFrame, not {type(data).__name__}.")
    return InMemoryRecords("data", data)


def _resolve_tagger(model: str | os.PathLike[str] | Tagger, load_options: dict[str, Any]) -> Tagger:
    load_options = {name: value for name, value in load_options.items() if value is not None}
    if isinstance(model, str | os.PathLike):
        return load(model, **load_options)
    if not isinstance(model, Tagger):
        raise SeqtagError(f"model must be a path or a Tagger, not {type(model).__name__}.")
    if load_options:
        raise SeqtagError(f"{min(load_options)}= has no effect on a loaded Tagger. Pass it to seqtag.load.")
    return model
