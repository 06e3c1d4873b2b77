"""Warnings about a run whose scores would otherwise mislead."""

from collections import Counter

from seqtag.core.records import Document, flatten_sentences
from seqtag.data.corpus import MIN_DEV_SPANS, Corpus
from seqtag.inference.evaluation import Evaluation, evaluate_documents
from seqtag.inference.tagger import Tagger
from seqtag.models.embedders.config import get_embedder_traits

_MIN_GAIN = 0.1  # The share of the distance from the baseline F1 to 1 that counts as learning.
_SAMPLE_TOKENS = 5000


def describe_small_dev(corpus: Corpus) -> str | None:
    """Return a warning if dev has too few spans to rank epochs.

    Args:
        corpus: The run's data.
    """
    if corpus.dev_span_count >= MIN_DEV_SPANS or corpus.dev_name in ("holdout", "train"):
        return None
    return (
        f"Dev has {corpus.dev_span_count} span(s) in distinct sentences, too few to rank epochs (the minimum is "
        f"{MIN_DEV_SPANS}). Training does not stop early, whatever trainer.patience is, and the last epoch is kept. "
        "For a reliable score, give a larger data.dev=FILE."
    )


def describe_failed_training(tagger: Tagger, corpus: Corpus, dev: Evaluation, epoch_count: int) -> str | None:
    """Return a warning if the model is little better than a constant tag, on its training data or on dev.

    Args:
        tagger: The saved model.
        corpus: The run's data.
        dev: The model's results on dev.
        epoch_count: The number of epochs that ran.
    """
    if corpus.can_rank_epochs and _exceeds_baseline(dev):
        return None
    train = evaluate_documents(
        tagger, _sample_annotated_text(corpus, is_stream=dev.task.is_stream), corpus.unscored_labels
    )
    metric_name = "F1" if corpus.labels else "intent accuracy"
    metric_key = "f1" if corpus.labels else "intent_accuracy"
    train_score = f"{100 * train.counts.compute_split_scores().get(metric_key, 0):.1f}"
    if not _exceeds_baseline(train):
        advice = f"Train for longer than {epoch_count} epoch(s) (trainer.max_epochs, trainer.patience)"
        if tagger.model_config.threshold is not None:
            advice += f", lower decoder.threshold from {tagger.model_config.threshold}"
        return (
            f"The model learned almost nothing: its {metric_name} on a sample of its own training data is "
            f"{train_score}. {advice}, add more annotated data, or try another optimizer.lr."
        )
    if not corpus.can_rank_epochs:
        return None
    traits = get_embedder_traits(tagger.model_config.embedder)
    is_from_scratch = traits.reads_words and not traits.has_pretrained_vectors
    vector_advice = ", or use pretrained vectors with embedder=subword" if is_from_scratch else ""
    return (
        f"The model learned almost nothing that holds on dev: "
        f"its {metric_name} is {100 * dev.counts.compute_split_scores().get(metric_key, 0):.1f} there, "
        f"and {train_score} on a sample of its training data. Check that both are annotated consistently, raise "
        f"trainer.max_epochs, add more annotated data{vector_advice}."
    )


def _exceeds_baseline(evaluation: Evaluation) -> bool:
    """The baseline gives every token the most frequent label, or predicts no span.

    Without gold spans, it gives every utterance the most frequent intent.
    """
    counts = evaluation.counts
    if not counts.gold and (utterance_count := counts.intents.pairs.total()):
        intent_counts = Counter(gold for gold, _ in counts.intents.pairs.elements())
        baseline = max(intent_counts.values()) / utterance_count
        return counts.intents.correct_count / utterance_count >= baseline + _MIN_GAIN * (1 - baseline)
    baseline = 0.0
    if evaluation.task.per_token and counts.gold:
        baseline = 2 * max(counts.gold.values()) / (counts.token_count + counts.gold.total())
    return bool(counts.compute_split_scores()["f1"] >= baseline + _MIN_GAIN * (1 - baseline))


def _sample_annotated_text(corpus: Corpus, *, is_stream: bool) -> list[Document]:
    """Return about `_SAMPLE_TOKENS` tokens of the training sentences that have a scored span, or only intents."""
    sentences = [
        sentence
        for sentence in flatten_sentences(corpus.train)
        if any(mention.label not in corpus.unscored_labels for mention in sentence.mentions)
        or (not corpus.labels and sentence.intent is not None)
    ]
    if is_stream:
        sentences = [stream.slice_tokens(0, min(len(stream.tokens), _SAMPLE_TOKENS)) for stream in sentences]
    stride = sum(len(sentence.tokens) for sentence in sentences) // _SAMPLE_TOKENS + 1
    return [Document((sentence,)) for sentence in sentences[::stride]]
