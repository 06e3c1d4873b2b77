"""The state of one validation, test or prediction loop."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any, Self

from pytorch_lightning import Trainer

from seqtag.core.prediction import Prediction
from seqtag.core.records import Document, Token
from seqtag.inference.evaluation import evaluate_documents
from seqtag.inference.inputs import read_input
from seqtag.inference.tagger import Tagger
from seqtag.metrics.running_scores import RunningScores
from seqtag.training.lightning.loaders import DocumentBatch


class PredictionList(list[Prediction]):
    """The predictions of one batch. Lightning would raise on a frozen dataclass while moving a plain list."""

    def to(self, *arguments: Any, **options: Any) -> Self:
        """Return the list, which holds no tensors. Lightning calls this instead of traversing the items."""
        return self


class EvaluationPass:
    """Tags batches exactly as the saved model would, and sums their counts.

    Args:
        tagger: Runs the current weights, which must not change during the loop.
        unscored_labels: Labels that the documents do not annotate.
    """

    def __init__(self, tagger: Tagger, unscored_labels: Collection[str]) -> None:
        self.tagger = tagger
        self.unscored_labels = unscored_labels
        self.total_scores = RunningScores()
        self.scores_by_split: dict[str, RunningScores] = defaultdict(RunningScores)

    def score_batch(self, batch: DocumentBatch) -> None:
        """Add the counts of a batch to those of its split.

        Args:
            batch: This rank's documents.
        """
        counts = evaluate_documents(self.tagger, batch.documents, self.unscored_labels).counts
        self.total_scores.update(counts)
        self.scores_by_split[batch.split].update(counts)

    def compute_metrics(self, prefix: str, trainer: Trainer) -> dict[str, float]:
        """Return the scores over all ranks, such as `test_f1`, and with several splits also `test_f1/SPLIT`.

        Args:
            prefix: `dev` or `test`.
            trainer: The Trainer that ran the loop.
        """
        scores_by_suffix = {"": self.total_scores}
        if len(self.scores_by_split) > 1:
            scores_by_suffix |= {f"/{split}": scores for split, scores in self.scores_by_split.items()}
        metrics: dict[str, float] = {}
        for suffix, scores in scores_by_suffix.items():
            # A process group can outlive a DDP fit, and a later single-device Trainer must not wait for its ranks.
            scores.distributed_available_fn = lambda: trainer.world_size > 1
            values = scores.to(trainer.strategy.root_device).compute()
            metrics |= {f"{prefix}_{name}{suffix}": value for name, value in values.items()}
        return metrics

    def predict_batch(self, batch: Any) -> PredictionList:
        """Return one prediction per document or text.

        Args:
            batch: A `DocumentBatch`, a list of the inputs that a `Tagger` takes, or one string.
        """
        if isinstance(batch, DocumentBatch):
            config = self.tagger.model_config
            batch = [read_input(_get_rows(document), config, is_tokenized=True) for document in batch.documents]
        return PredictionList(self.tagger.predict([batch] if isinstance(batch, str) else batch))


def _get_rows(document: Document) -> list[Any]:
    """Return a document's tokens in the form that a `Tagger` takes: per sentence, unless there is only one."""
    sentences = [
        [(str(token), *token.features) if isinstance(token, Token) else token for token in sentence.tokens]
        for sentence in document.sentences
    ]
    return sentences[0] if len(sentences) == 1 else sentences
