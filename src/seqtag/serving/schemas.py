"""The bodies of requests and responses. Their descriptions are the text of `/docs` and `/openapi.json`."""

from typing import Annotated, Any, NotRequired, TypedDict

from msgspec import Meta, Struct

MAX_TEXTS = 10_000


class PredictRequest(Struct, forbid_unknown_fields=True):
    """The texts to tag, and the options of this request. An unknown key is refused."""

    texts: Annotated[
        list[str | list[Any]],
        Meta(max_length=MAX_TEXTS, description=f"Up to {MAX_TEXTS:,} inputs. Each is a raw text or a list of tokens."),
    ]
    threshold: Annotated[
        float | dict[str, float] | None,
        Meta(
            description='The confidence that a span needs, from 0.01 to 1, or an object such as {"PER": 0.9} with one '
            "per label. A label that it omits keeps the server's threshold."
        ),
    ] = None
    sentences: Annotated[bool, Meta(description="Whether each prediction includes its sentences.")] = False
    redact: Annotated[
        bool | Annotated[list[str], Meta(min_length=1)],
        Meta(description="Whether each prediction includes its redacted text. A list redacts only those labels."),
    ] = False


class Span(TypedDict):
    """A labelled range of a text. Ends are exclusive, and character offsets count Unicode code points."""

    label: Annotated[str, Meta(description="The predicted type.")]
    text: Annotated[str, Meta(description="The characters in the range.")]
    score: Annotated[float, Meta(description="The probability that the span is correct, from 0 to 1.")]
    start: Annotated[int, Meta(description="The index of the first token.")]
    end: Annotated[int, Meta(description="The index after the last token.")]
    start_char: Annotated[int, Meta(description="The offset of the first character.")]
    end_char: Annotated[int, Meta(description="The offset after the last character.")]


class Prediction(TypedDict):
    """The result for one input."""

    text: Annotated[str, Meta(description="The input text, or its tokens joined by spaces.")]
    tokens: Annotated[list[str], Meta(description="The tokens of the text.")]
    tags: Annotated[list[str], Meta(description="One tag per token: a BIO tag, or the label of a per-token task.")]
    spans: Annotated[list[Span], Meta(description="The predicted spans in text order, outer spans first.")]
    punctuated: NotRequired[Annotated[str, Meta(description="The restored text, from a punctuation model.")]]
    intent: NotRequired[Annotated[str, Meta(description="The class of the utterance, from a model with intents.")]]
    intent_score: NotRequired[Annotated[float, Meta(description="The probability that the intent is correct.")]]
    sentences: NotRequired[Annotated[list[Span], Meta(description="One span per sentence, if they were requested.")]]
    redacted: NotRequired[
        Annotated[str, Meta(description="The text with each span replaced by [LABEL], if it was requested.")]
    ]


class PredictResponse(TypedDict):
    """The results of a request."""

    predictions: Annotated[list[Prediction], Meta(description="One prediction per element of texts, in order.")]


class Entity(TypedDict):
    """A labelled range of characters. Offsets count Unicode code points."""

    word: Annotated[str, Meta(description="The characters in the range.")]
    start: Annotated[int, Meta(description="The offset of the first character.")]
    end: Annotated[int, Meta(description="The offset after the last character.")]
    type: Annotated[str, Meta(description="The predicted label.")]


class EntitiesResponse(TypedDict):
    """One text with its entities."""

    string: Annotated[str, Meta(description="The input text.")]
    entities: Annotated[list[Entity], Meta(description="The predicted spans, in text order.")]


class HealthResponse(TypedDict):
    """The model that is served."""

    status: Annotated[str, Meta(description='Always "ok".')]
    task: Annotated[str, Meta(description="The task that the model was trained for.")]
    model: Annotated[str, Meta(description="The name of its architecture.")]
    labels: Annotated[list[str], Meta(description="The labels that it and its rules can predict.")]


class ErrorResponse(TypedDict):
    """The body of every error status."""

    detail: Annotated[str, Meta(description="The cause of the error, and its fix.")]
