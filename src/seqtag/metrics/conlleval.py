"""The output format of `conlleval.pl`, the scorer of the CoNLL shared tasks."""

from seqtag.metrics.scores import MetricCounts

_LABEL_WIDTH = 17


def format_conlleval(counts: MetricCounts) -> str:
    """Return the report that conlleval prints for these counts, without the final newline.

    Args:
        counts: The span and token counts of one split.
    """
    correct_count = counts.correct.total()
    predicted_count = counts.predicted.total()
    gold_count = counts.gold.total()
    lines = [
        f"processed {counts.token_count} tokens with {gold_count} phrases; "
        f"found: {predicted_count} phrases; correct: {correct_count}."
    ]
    if counts.token_count:
        accuracy = 100 * counts.correct_token_count / counts.token_count
        lines.append(f"accuracy: {accuracy:6.2f}%; {_format_rates(correct_count, predicted_count, gold_count)}")
    for label in sorted(counts.gold | counts.predicted):
        padding = " " * (_LABEL_WIDTH - len(label.encode(errors="replace")))  # conlleval pads by bytes.
        rates = _format_rates(counts.correct[label], counts.predicted[label], counts.gold[label])
        lines.append(f"{padding}{label}: {rates}  {counts.predicted[label]}")
    return "\n".join(lines)


def _format_rates(correct_count: int, predicted_count: int, gold_count: int) -> str:
    # The operations are in conlleval's order, not that of `compute_rates`, so that ties round the same way.
    precision = 100 * correct_count / predicted_count if predicted_count else 0.0
    recall = 100 * correct_count / gold_count if gold_count else 0.0
    f1 = 2 * precision * recall / (precision + recall) if correct_count else 0.0
    return f"precision: {precision:6.2f}%; recall: {recall:6.2f}%; FB1: {f1:6.2f}"
