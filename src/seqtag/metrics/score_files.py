"""Scoring predictions that are already in a file, in any format."""

from dataclasses import replace

from seqtag.core.errors import SeqtagError
from seqtag.core.records import Mention, Sentence, flatten_sentences, has_overlap
from seqtag.core.schemes import BIO, IOB1, PER_TOKEN, Scheme
from seqtag.data.annotations import buffer_pipe, read_annotations
from seqtag.data.config import Column
from seqtag.data.formats.prediction_columns import is_run_predictions
from seqtag.data.formats.protocol import Annotations, ReadRequest
from seqtag.metrics.score_alignment import align_sentences
from seqtag.metrics.scores import MetricCounts


def read_gold_and_predicted(
    gold_path: str, predicted_path: str | None, request: ReadRequest, predicted_column: Column | None = None
) -> tuple[Annotations, Annotations]:
    """Read the gold and the predicted annotations of one text.

    Args:
        gold_path: A file or directory in any format.
        predicted_path: The same, or None if `gold_path` has both sets of tags.
        request: The task and column config of both files.
        predicted_column: The column or key of the predicted tags. With two files, the default is the gold one's.
    """
    is_paired = predicted_path is None
    source = buffer_pipe(gold_path, request.column_config.encoding) if is_paired else gold_path
    request = replace(request, split_at_span_boundaries=True, is_scoring=True, is_paired=is_paired)
    gold = read_annotations(source, replace(request, role="gold"))
    gold_labels = _collect_labels(gold)
    column_config = request.column_config
    if is_paired or predicted_column is not None:
        column_config = column_config.with_columns(column_config.token_column, predicted_column, ())
    predicted_request = replace(request, role="predicted", column_config=column_config, labels=sorted(gold_labels))
    predicted = read_annotations(source if predicted_path is None else predicted_path, predicted_request)
    if is_paired and gold.tag_column is not None and gold.tag_column == predicted.tag_column:
        raise SeqtagError(f"{gold.source}: gold and predicted tags are the same column. Name both columns.")
    predicted_labels = _collect_labels(predicted)
    for annotations, labels in ((gold, gold_labels), (predicted, predicted_labels)):
        has_numbers = labels and all(label.lstrip("-").isdigit() for label in labels)
        is_ambiguous = request.task is None and not is_run_predictions(annotations.source)
        if has_numbers and is_ambiguous and annotations.scheme == PER_TOKEN.name:
            raise SeqtagError(
                f"{annotations.source}: the tags are numbers. Give the tags that they stand for, from 0, as in "
                "--tag-names=O,B-PER,I-PER, or score each number as a label with --task=pos."
            )
    # CoNLL-2003 has phrase chunks in addition to its entities, and no predictions.
    if is_paired and "NP" in gold_labels and predicted_labels and gold_labels.isdisjoint(predicted_labels):
        raise SeqtagError(
            f"{gold.source}: one column has phrase chunks and the other has {min(predicted_labels)} tags, so they are "
            "not gold and predicted tags. For two files, run: seqtag score GOLD PREDICTED"
        )
    return gold, predicted


def count_matches(gold: Annotations, predicted: Annotations, *, strict: bool = False) -> MetricCounts:
    """Return the span and token counts of `predicted` against `gold`.

    Args:
        gold: The reference. Predictions that cover only its unannotated tokens are not scored.
        predicted: Annotations of the same text.
        strict: Whether to exclude spans whose tags violate the scheme.
    """
    per_token = _is_per_token(gold, predicted)
    if strict and (per_token or gold.tags is predicted.tags is None):
        raise SeqtagError("--strict has no effect, because neither file has span tags such as B-PER. Remove it.")
    gold_scheme = BIO if gold.tags is None else gold.tags.scheme
    predicted_scheme = BIO if predicted.tags is None else predicted.tags.scheme
    # IOB1 and BIO use the same prefixes, so predictions in either are validated by the gold column's scheme.
    has_same_prefixes = gold_scheme is predicted_scheme or {gold_scheme, predicted_scheme} == {BIO, IOB1}
    if has_same_prefixes and gold.tags is not None:
        predicted_scheme = gold_scheme
    if strict:
        gold = _drop_ill_formed(gold, gold_scheme)
        predicted = _drop_ill_formed(predicted, predicted_scheme)
    pairs = align_sentences(gold, predicted)
    is_flat = not any(has_overlap(sentence.mentions) for pair in pairs for sentence in pair)
    counts = MetricCounts("per-token" if per_token else "strict" if strict else "conlleval" if is_flat else "span sets")
    scheme = PER_TOKEN if per_token else BIO
    # One file has only one intent per utterance.
    scores_intents = gold.source != predicted.source and any(
        sentence.intent for sentence in flatten_sentences(predicted.documents)
    )
    for index, (expected, actual) in enumerate(pairs):
        unknown = set(expected.unknown_indices)
        mentions = _drop_unknown(actual, unknown)
        counts.add_mentions(expected.mentions, mentions)
        if scores_intents and expected.intent is not None:
            if actual.intent is None:
                raise SeqtagError(
                    f"{predicted.source} has intents, but none for the utterance at {gold.source}:{expected.line}."
                )
            has_correct_slots = set(expected.mentions) == set(mentions)
            counts.intents.add_utterance(expected.intent, actual.intent, has_correct_slots=has_correct_slots)
        length = len(expected.tokens)
        if per_token or gold.tags is None or predicted.tags is None:
            rows = [scheme.encode_mentions(sentence.mentions, length) for sentence in (expected, actual)]
        elif has_same_prefixes:
            rows = [list(gold.tags.tags[index]), list(predicted.tags.tags[index])]
        else:
            rows = [list(gold.tags.tags[index]), gold_scheme.encode_mentions(predicted.tags.mentions[index], length)]
        counts.add_tags(rows[0], rows[1], unknown)
    return counts


def _collect_labels(annotations: Annotations) -> set[str]:
    return {mention.label for sentence in flatten_sentences(annotations.documents) for mention in sentence.mentions}


def _is_per_token(gold: Annotations, predicted: Annotations) -> bool:
    """Return whether either file has one label per token, and raise if the other has span tags."""
    for annotations, other in ((gold, predicted), (predicted, gold)):
        if annotations.scheme != PER_TOKEN.name:
            continue
        if other.tags is not None and other.tags.scheme is not PER_TOKEN and any(other.tags.mentions):
            kind = "gold" if annotations is gold else "predicted"
            column = "" if annotations.tag_column is None else f" in column {annotations.tag_column}"
            raise SeqtagError(
                f"{annotations.source}: the {kind} tag {min(_collect_labels(annotations))[:80]!r}{column} is not a "
                "span tag such as O, B-PER or I-PER, as the other tags are. Name the columns with --tag-column and "
                "--predicted-column."
            )
        return True
    return False


def _drop_ill_formed(annotations: Annotations, scheme: Scheme) -> Annotations:
    if annotations.tags is None:
        return annotations
    well_formed = map(set, annotations.tags.filter_well_formed(scheme))
    documents = []
    for document in annotations.documents:
        sentences = [
            replace(sentence, mentions=tuple(mention for mention in sentence.mentions if mention in valid_mentions))
            for sentence, valid_mentions in zip(document.sentences, well_formed, strict=False)
        ]
        documents.append(replace(document, sentences=tuple(sentences)))
    return replace(annotations, documents=documents)


def _drop_unknown(sentence: Sentence, unknown: set[int]) -> list[Mention]:
    return [mention for mention in sentence.mentions if not unknown.issuperset(range(mention.start, mention.end))]
