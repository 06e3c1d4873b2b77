"""The machine learning backend protocol of Label Studio. A task's text is read from the request, never from a URL."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import Annotated, Any, NamedTuple, TypedDict
from xml.etree import ElementTree

import msgspec
from msgspec import Meta, Struct

from seqtag.core.errors import SeqtagError
from seqtag.core.prediction import Prediction
from seqtag.core.records import AnnotatedText, TextSpan
from seqtag.data.formats.tool_records import build_label_studio_task
from seqtag.inference.tagger import Tagger

log = logging.getLogger(__name__)


class SetupRequest(Struct):
    """A Label Studio project. Its other keys, such as the access token, are not read."""

    schema: Annotated[str, Meta(description="The project's labeling configuration, as XML.")]


class SetupResponse(TypedDict):
    """The identity of the served model."""

    model_version: Annotated[str, Meta(description="A name that changes with the model and its options.")]


class WebhookRequest(Struct):
    """An event of a Label Studio project."""

    action: Annotated[str, Meta(description="The name of the event.")]


class _Task(Struct):
    data: dict[str, Any]


class TasksRequest(Struct):
    """Label Studio's body for `POST /predict`."""

    tasks: list[_Task]
    label_config: str


class _Option(NamedTuple):
    """A `Label` or `Choice` tag: the name of its control, and the value that an annotation stores."""

    control_name: str
    value: str


class _TextObject(NamedTuple):
    """A `Text` tag, with the option of each of the model's labels and intents that its controls have."""

    name: str
    field: str
    labels: dict[str, _Option]
    intents: dict[str, _Option]


class LabelStudioBackend:
    """Maps Label Studio's tasks to texts, and predictions to its results.

    Args:
        tagger: The served model.
    """

    def __init__(self, tagger: Tagger) -> None:
        parse_config = partial(_parse_label_config, labels=tagger.labels, intents=tagger.model_config.intents)
        self._parse_config = lru_cache(maxsize=16)(parse_config)
        self.model_version = _compute_model_version(tagger)

    def check_project(self, request: SetupRequest) -> SetupResponse:
        """Return the model's version, or raise `SeqtagError` if the project can use none of its labels.

        Args:
            request: The body of `POST /setup`.
        """
        self._parse_config(request.schema)
        return {"model_version": self.model_version}

    def get_texts(self, request: TasksRequest) -> list[str]:
        """Return the text of each labelled `Text` tag of each task.

        Args:
            request: The body of `POST /predict`.
        """
        objects = self._parse_config(request.label_config)
        return [_get_text(task.data, item.field, index) for index, task in enumerate(request.tasks) for item in objects]

    def encode_results(self, request: TasksRequest, predictions: list[Prediction]) -> bytes:
        """Return the response to `request`. A task's score is that of its least confident result.

        Args:
            request: The body of `POST /predict`.
            predictions: One for each text of `get_texts`.
        """
        objects = self._parse_config(request.label_config)
        remaining = iter(predictions)
        entries = []
        for _ in request.tasks:
            results = [result for item in objects for result in _build_results(item, next(remaining))]
            score = min((result["score"] for result in results), default=None)
            entries.append({"result": results, "score": score, "model_version": self.model_version})
        return msgspec.json.encode({"results": entries})


def _compute_model_version(tagger: Tagger) -> str:
    """Label Studio skips a task that has a prediction of this version, so it covers all that affects a result."""
    predictor = tagger.span_predictor
    rules = None if tagger.rule_set is None else tagger.rule_set.rules
    checksum = None if tagger.source is None else tagger.source.checksum
    identity = (checksum, tagger.model_config, predictor.decoder_name, predictor.thresholds, rules)
    return f"seqtag-{hashlib.sha256(msgspec.json.encode(identity, order='deterministic')).hexdigest()[:8]}"


def _parse_label_config(label_config: str, labels: Sequence[str], intents: Sequence[str]) -> list[_TextObject]:
    try:
        root = ElementTree.fromstring(label_config)
    except ElementTree.ParseError as error:
        raise SeqtagError(f"The labeling configuration is not XML: {error}.") from None
    controls_by_object: dict[str, list[ElementTree.Element]] = {}
    for control in root.iter():
        for name in control.get("toName", "").split(","):
            controls_by_object.setdefault(name, []).append(control)
    objects: dict[str, _TextObject] = {}
    for element in root.iter("Text"):
        name = element.get("name", "")
        controls = controls_by_object.pop(name, [])
        label_options = _match_options(controls, "Label", labels)
        intent_options = _match_options(controls, "Choice", intents)
        if label_options or intent_options:
            field = _get_field(element)
            objects.setdefault(field, _TextObject(name, field, label_options, intent_options))
    if not objects:
        raise SeqtagError(
            "The labeling configuration needs a Labels tag over a Text tag, with a Label for at least one of the "
            f'model\'s labels: {", ".join(labels)}. To use another name, write <Label value="Name" '
            f'predicted_values="{labels[0]}"/>.'
        )
    if unused_labels := set(labels).difference(*(item.labels for item in objects.values())):
        log.warning("The Label Studio project has no Label for %s, so it gets no such spans.", sorted(unused_labels))
    return list(objects.values())


def _match_options(controls: list[ElementTree.Element], tag: str, names: Sequence[str]) -> dict[str, _Option]:
    """Return the first option that has each name as its value, its alias or one of its `predicted_values`."""
    options: dict[str, _Option] = {}
    for control in controls:
        if control.tag != f"{tag}s":
            continue
        control_name = control.get("name", "")
        if control.get("value", "").startswith("$"):  # The options come from each task's data.
            options = {name: _Option(control_name, name) for name in names} | options
        for element in control.iter(tag):
            value = element.get("value", "")
            alias = element.get("alias") or value
            for name in (alias, value, *element.get("predicted_values", "").split(",")):
                options.setdefault(name.strip(), _Option(control_name, alias))
    folded_options = {name.casefold(): option for name, option in options.items()}
    return {name: option for name in names if (option := options.get(name) or folded_options.get(name.casefold()))}


def _get_field(element: ElementTree.Element) -> str:
    value = element.get("value", "")
    description = f"The Text tag {element.get('name')!r}"
    if "url" in (element.get("valueType"), element.get("valuetype")):
        raise SeqtagError(f'{description} has valueType="url", but seqtag fetches no URL. Put the text in the task.')
    if not value.startswith("$") or "$" in value[1:]:
        raise SeqtagError(f"{description} has the value {value!r:.80}, but needs one field of the task, such as $text.")
    return value[1:]


def _get_text(data: Mapping[str, Any], field: str, index: int) -> str:
    value: Any = data
    for key in [field] if field in data else field.split("."):
        if not isinstance(value, Mapping) or key not in value:
            raise SeqtagError(f"The task at index {index} has no field {field!r:.80}.")
        value = value[key]
    if isinstance(value, list | dict):
        raise SeqtagError(f"The field {field!r:.80} of the task at index {index} must be a text, not {value!r:.80}.")
    return "" if value is None else str(value)


def _build_results(text_object: _TextObject, prediction: Prediction) -> list[dict[str, Any]]:
    spans = [span for span in prediction.spans if span.label in text_object.labels]
    options = [text_object.labels[span.label] for span in spans]
    text_spans = tuple(
        TextSpan(span.start_char, span.end_char, option.value, span.score)
        for span, option in zip(spans, options, strict=True)
    )
    task = build_label_studio_task(AnnotatedText(prediction.text, text_spans, is_predicted=True))
    results = [
        result | {"id": text_object.name + result["id"], "from_name": option.control_name, "to_name": text_object.name}
        for result, option in zip(task["predictions"][0]["result"], options, strict=True)
    ]
    if prediction.intent is not None and (option := text_object.intents.get(prediction.intent)):
        names = {"id": f"{text_object.name}intent", "from_name": option.control_name, "to_name": text_object.name}
        value = {"choices": [option.value]}
        results.append({**names, "type": "choices", "value": value, "score": prediction.intent_score})
    return results
