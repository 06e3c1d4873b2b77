"""seqeval's scores, which papers cite. seqeval is slow to import, so only the final report computes them."""


def compute_seqeval_f1(tags: list[tuple[list[str], list[str]]], strict_gold: list[list[str]]) -> dict[str, float]:
    """Return micro F1 by conlleval's rules and by strict ones.

    Args:
        tags: Each sentence's gold and predicted BIO tags.
        strict_gold: Each sentence's gold BIO tags without the mentions that violate the scheme of their file.
    """
    from seqeval.metrics import f1_score
    from seqeval.scheme import IOB2

    gold, predicted = map(list, zip(*tags, strict=True))
    if all(tag == "O" for row in (*gold, *predicted) for tag in row):
        return {"lenient_f1": 0.0, "strict_f1": 0.0}
    return {
        "lenient_f1": float(f1_score(gold, predicted, zero_division=0)),
        "strict_f1": float(f1_score(strict_gold, predicted, mode="strict", scheme=IOB2, zero_division=0)),
    }
