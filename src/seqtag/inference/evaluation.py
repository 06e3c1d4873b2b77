"""Scoring a tagger on annotated documents."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate

from seqtag.core.records import Document, Mention, Sentence, flatten_sentences, has_overlap
from seqtag.core.schemes import Scheme
from seqtag.inference.rule_evaluation import apply_rules_to_documents
from seqtag.inference.span_predictor import ScoredMentions
from seqtag.inference.tagger import Tagger
from seqtag.metrics.scores import MetricCounts
from seqtag.models.outputs import CASING_SCORES, SentencePrediction
from seqtag.tasks.intents import ScoredIntent, decode_intents
from seqtag.tasks.task import Task
from seqtag.text.casing import TrueCaser, select_casings


@dataclass(frozen=True)
class Evaluation:
    """Annotated sentences, and a tagger's predictions for each.

    Attributes:
        task: The task, which determines the scoring.
        sentences: The gold sentences.
        scored_mentions: The predicted mentions of each sentence, with their confidences.
        sources: The name of each sentence's file.
        candidates: The spans of each sentence that some threshold could select, if they were requested.
        restored_forms: The true-cased tokens of each sentence that has gold forms, by the sentence's index.
        scored_intents: The predicted intent of each sentence. It is empty if the model has no intents.
        document_starts: The index of the first sentence of each document.
    """

    task: Task
    sentences: list[Sentence]
    scored_mentions: list[ScoredMentions]
    sources: list[str]
    candidates: list[ScoredMentions] | None = field(default=None, kw_only=True)
    restored_forms: dict[int, list[str]] = field(default_factory=dict, kw_only=True)
    scored_intents: list[ScoredIntent] = field(default_factory=list, kw_only=True)
    document_starts: Sequence[int] = field(default=(), kw_only=True)

    @cached_property
    def predicted(self) -> list[list[Mention]]:
        """The predicted mentions of each sentence."""
        return [[mention for mention, _ in scored_mentions] for scored_mentions in self.scored_mentions]

    @cached_property
    def is_flat(self) -> bool:
        """Whether no spans overlap, so that tags can represent all of them."""
        return not any(map(has_overlap, [*self.predicted, *(sentence.mentions for sentence in self.sentences)]))

    @cached_property
    def tags(self) -> list[tuple[list[str], list[str]]]:
        """Each sentence's gold and predicted tags. An ill-formed gold mention starts with `I-`."""
        scheme = self.task.scheme
        return [
            (_write_gold_tags(gold, scheme), scheme.encode_mentions(predicted, len(gold.tokens)))
            for gold, predicted in zip(self.sentences, self.predicted, strict=True)
        ]

    @cached_property
    def counts(self) -> MetricCounts:
        """The counts that all scores are computed from."""
        counts = self.task.create_counts(is_flat=self.is_flat)
        for sentence, predicted, tags in zip(self.sentences, self.predicted, self.tags, strict=True):
            counts.add_mentions(sentence.mentions, predicted, sentence.inexact_mentions)
            counts.add_tags(*tags, set(sentence.unknown_indices))
            self.task.update_task_counts(counts, sentence.mentions, predicted)
        for index, forms in self.restored_forms.items():
            counts.add_forms(self.sentences[index].written_forms, forms)
        for sentence, predicted, (intent, _) in zip(self.sentences, self.predicted, self.scored_intents, strict=False):
            if sentence.intent is not None:
                has_correct_slots = set(sentence.mentions) == set(predicted) and not sentence.inexact_mentions
                counts.intents.add_utterance(sentence.intent, intent, has_correct_slots=has_correct_slots)
        return counts

    @cached_property
    def outcomes(self) -> tuple[list[float], list[bool]]:
        """Each predicted span's confidence, and whether it is correct."""
        confidences = []
        is_correct = []
        for sentence, scored_mentions in zip(self.sentences, self.scored_mentions, strict=True):
            expected = set(sentence.mentions).difference(sentence.inexact_mentions)
            for mention, confidence in scored_mentions:
                confidences.append(confidence)
                is_correct.append(mention in expected)
        return confidences, is_correct

    @cached_property
    def intent_outcomes(self) -> tuple[list[float], list[bool]]:
        """The confidence of the predicted intent of each sentence with a gold one, and whether it is correct."""
        pairs = [pair for pair in zip(self.sentences, self.scored_intents, strict=False) if pair[0].intent is not None]
        return [scored.score for _, scored in pairs], [gold.intent == scored.intent for gold, scored in pairs]


def _write_gold_tags(sentence: Sentence, scheme: Scheme) -> list[str]:
    tags = scheme.encode_mentions(sentence.mentions, len(sentence.tokens))
    for start, _, label in sentence.ill_formed_mentions:
        # After a mention with the same label, I- would merge the two.
        if start == 0 or tags[start - 1] not in scheme.get_position_tags(label):
            tags[start] = scheme.inside + label
    return tags


def evaluate_documents(
    tagger: Tagger, documents: Sequence[Document], unscored: Collection[str] = (), *, with_candidates: bool = False
) -> Evaluation:
    """Tag annotated documents. A predicted span is dropped if none of its tokens was annotated.

    Args:
        tagger: The model.
        documents: The gold annotations.
        unscored: Labels that `documents` do not annotate. Predicted spans with these labels are dropped too.
        with_candidates: Whether to tag the documents a second time, for the report's table of thresholds.
    """
    sentences = flatten_sentences(documents)
    passages = [[sentence.tokens for sentence in document.sentences] for document in documents]
    predictions = tagger.span_predictor.predict_sentences(passages)
    predicted = [prediction.mentions for prediction in predictions]
    if tagger.rule_set is not None:
        sentences, predicted = apply_rules_to_documents(tagger, tagger.rule_set, documents, predicted)
    candidates = tagger.span_predictor.predict_candidates(passages) if with_candidates else None
    drop_unscored_mentions(sentences, predicted, unscored)
    if candidates is not None:
        drop_unscored_mentions(sentences, candidates, unscored)
    sources = [document.source for document in documents for _ in document.sentences]
    forms = _restore_forms(tagger.model_config.true_caser, sentences, predictions)
    intents = decode_intents([[sentence.tokens] for sentence in sentences], predictions, tagger.model_config)
    return Evaluation(
        tagger.task,
        sentences,
        predicted,
        sources,
        candidates=candidates,
        document_starts=list(accumulate((len(document.sentences) for document in documents), initial=0))[:-1],
        restored_forms=forms,
        scored_intents=intents,
    )


def _restore_forms(
    true_caser: TrueCaser | None, sentences: list[Sentence], predictions: list[SentencePrediction]
) -> dict[int, list[str]]:
    return {
        index: list(map(true_caser.recase_token, sentence.tokens, select_casings(prediction.outputs[CASING_SCORES])))
        for index, (sentence, prediction) in enumerate(zip(sentences, predictions, strict=True))
        if true_caser is not None and sentence.written_forms
    }


def drop_unscored_mentions(
    sentences: list[Sentence], predicted: list[ScoredMentions], unscored: Collection[str]
) -> None:
    """Remove the predicted spans that the annotation can neither confirm nor refute.

    Args:
        sentences: The gold sentences.
        predicted: The mentions of each sentence. The list is updated in place.
        unscored: Labels that `sentences` do not annotate.
    """
    for index, sentence in enumerate(sentences):
        if (unknown := set(sentence.unknown_indices)) or unscored:
            predicted[index] = [
                (mention, score)
                for mention, score in predicted[index]
                if mention.label not in unscored and not unknown.issuperset(range(mention.start, mention.end))
            ]
