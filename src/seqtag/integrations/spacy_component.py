"""The spaCy pipeline component. spaCy imports this module by entry point, so it imports no model code until used."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Self, cast

from spacy.language import Language
from spacy.tokens import Doc, Span, SpanGroup
from spacy.util import filter_spans, minibatch

import seqtag
from seqtag.core.errors import SeqtagError
from seqtag.core.prediction import Prediction

_MODEL_DIRECTORY = "model"
_META_KEY = "seqtag_components"


class SpacyComponent:
    """Tags each `Doc`'s text, and sets `doc.ents` and `doc.spans[spans_key]`.

    Args:
        model: As for `seqtag.load`.
        load_options: The keyword arguments of `seqtag.load`.
        spans_key: The key in `doc.spans`.
        overwrite_ents: Whether a span replaces the entities of earlier components that it overlaps.
    """

    def __init__(self, model: str, load_options: dict[str, Any], spans_key: str, *, overwrite_ents: bool) -> None:
        self.model = model
        self.load_options = load_options
        self.spans_key = spans_key
        self.overwrite_ents = overwrite_ents
        self._tagger: seqtag.Tagger | None = None

    def get_tagger(self) -> "seqtag.Tagger":
        """Return the model, after loading it if `from_disk` has not."""
        if self._tagger is None:
            self._tagger = seqtag.load(self.model, **self.load_options)
        return self._tagger

    @property
    def labels(self) -> tuple[str, ...]:
        """The labels that the component can predict. `spacy.load` reads them before it calls `from_disk`."""
        return () if self._tagger is None else tuple(self._tagger.labels)

    def __call__(self, doc: Doc) -> Doc:
        """Annotate `doc` in place, and return it."""
        return self._set_annotations(doc, self.get_tagger()(doc.text))

    def pipe(self, docs: Iterable[Doc], *, batch_size: int = 1000) -> Iterator[Doc]:
        """Annotate a stream of documents in batches.

        Args:
            docs: The documents.
            batch_size: The number of documents that are tagged together.
        """
        for batch in minibatch(docs, batch_size):
            yield from map(self._set_annotations, batch, self.get_tagger().predict([doc.text for doc in batch]))

    def to_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> None:
        """Save a copy of the model, with its rules and thresholds, so that the pipeline is self-contained.

        Args:
            path: The component's directory in the pipeline.
            exclude: Required by spaCy. The component has no optional part.
        """
        self.get_tagger().save_model(Path(path, _MODEL_DIRECTORY))

    def from_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> Self:
        """Load the copy that `to_disk` saved, which includes the rules.

        Args:
            path: The component's directory in the pipeline.
            exclude: Required by spaCy. The component has no optional part.
        """
        load_options: dict[str, Any] = {**self.load_options, "rules": None}
        self._tagger = seqtag.load(Path(path, _MODEL_DIRECTORY), **load_options)
        return self

    def _set_annotations(self, doc: Doc, prediction: Prediction) -> Doc:
        # The two tokenizers can differ, so a span grows to the spaCy tokens that it touches.
        spans = [
            cast(Span, doc.char_span(span.start_char, span.end_char, span.label, alignment_mode="expand"))
            for span in prediction.spans
        ]
        scores = [span.score for span in prediction.spans]
        doc.spans[self.spans_key] = SpanGroup(doc, name=self.spans_key, attrs={"scores": scores}, spans=spans)
        task = self.get_tagger().task
        if task.output == "spans" and not task.per_token:
            predicted = filter_spans(spans)
            preferred, others = (predicted, list(doc.ents)) if self.overwrite_ents else (list(doc.ents), predicted)
            covered = {index for span in preferred for index in range(span.start, span.end)}
            doc.set_ents([*preferred, *(span for span in others if covered.isdisjoint(range(span.start, span.end)))])
        return doc


@Language.factory(
    "seqtag",
    assigns=["doc.ents", "doc.spans", "token.ent_iob", "token.ent_type"],
    default_config={
        "model": None,
        "rules": None,
        "threshold": None,
        "decoder": None,
        "device": "cpu",
        "spans_key": "seqtag",
        "overwrite_ents": False,
    },
)
def create_component(
    nlp: Language,
    name: str,
    model: str | None,
    rules: str | list[dict[str, Any]] | None,
    threshold: float | dict[str, float] | None,
    decoder: str | None,
    device: str,
    spans_key: str,
    overwrite_ents: bool,
) -> SpacyComponent:
    """Build the component for `nlp.add_pipe("seqtag", config=...)`.

    Args:
        nlp: The pipeline.
        name: The component's name in it.
        model: As for `seqtag.load`.
        rules: As for `seqtag.load`.
        threshold: As for `seqtag.load`.
        decoder: As for `seqtag.load`.
        device: As for `seqtag.load`.
        spans_key: The key in `doc.spans`.
        overwrite_ents: Whether a span replaces the entities of earlier components that it overlaps.
    """
    if model is None:
        raise SeqtagError('The component needs a model: nlp.add_pipe("seqtag", config={"model": "out"}).')
    load_options = {"rules": rules, "threshold": threshold, "decoder": decoder, "device": device}
    component = SpacyComponent(model, load_options, spans_key, overwrite_ents=overwrite_ents)
    # The metadata is saved with the pipeline. If it has this component, `spacy.load` is about to supply its own copy.
    if name not in (saved_names := nlp.meta.setdefault(_META_KEY, [])):
        component.get_tagger()
        saved_names.append(name)
    return component
