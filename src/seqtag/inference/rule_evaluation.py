"""Applying rules to the predictions for annotated documents, so that scores are those of the tagger as it is used."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, chain, islice

from seqtag.core.prediction import Span
from seqtag.core.records import Document, Mention, Sentence, TextSpan
from seqtag.decoders.custom import ScoredMentions
from seqtag.inference.rules import RuleSet, merge_spans
from seqtag.inference.tagger import Tagger
from seqtag.tasks.tokenized_input import TokenizedInput
from seqtag.text.alignment import join_sentences
from seqtag.text.tokenization import tokenize_text
from seqtag.text.word_tokenizer import Offsets, WordTokenizer, find_token_offsets


def apply_rules_to_documents(
    tagger: Tagger, rule_set: RuleSet, documents: Sequence[Document], predicted: list[ScoredMentions]
) -> tuple[list[Sentence], list[ScoredMentions]]:
    """Return the gold sentences, and each sentence's predictions merged with the rules' matches.

    Scores compare token ranges, but a match can end inside a token. A gold mention with the tokens of a match is
    therefore marked as inexact, which counts as an error, unless its characters are those of the match too.

    Args:
        tagger: The model.
        rule_set: Its rules. They run on each document's raw text, or else on its tokens joined by spaces.
        documents: The gold annotations.
        predicted: The model's mentions in each sentence.
    """
    remaining = iter(predicted)
    results = [
        _apply_rules_to_document(tagger, rule_set, document, list(islice(remaining, len(document.sentences))))
        for document in documents
    ]
    return list(chain.from_iterable(gold for gold, _ in results)), list(
        chain.from_iterable(merged for _, merged in results)
    )


def _apply_rules_to_document(
    tagger: Tagger, rule_set: RuleSet, document: Document, predicted: list[ScoredMentions]
) -> tuple[list[Sentence], list[ScoredMentions]]:
    text, offsets, gold_spans = _recover_text(document, tagger.model_config.word_tokenizer)
    gold_ranges = {span[:3] for span in gold_spans}
    boundaries = list(accumulate((len(sentence.tokens) for sentence in document.sentences), initial=0))

    def build_span(mention: Mention, score: float, shift: int) -> Span:
        start_char = offsets[shift + mention.start][0]
        end_char = offsets[shift + mention.end - 1][1]
        return Span(mention.label, "", score, shift + mention.start, shift + mention.end, start_char, end_char)

    model_spans = []
    for mentions, shift in zip(predicted, boundaries, strict=False):
        model_spans += [build_span(mention, score, shift) for mention, score in mentions]
    tokens_by_sentence = [list(sentence.tokens) for sentence in document.sentences]
    [matches] = rule_set.find_spans(
        [TokenizedInput(text, list(chain(*tokens_by_sentence)), offsets, tokens_by_sentence)]
    )
    merged: list[dict[Mention, float]] = [{} for _ in predicted]
    inexact = [list(sentence.inexact_mentions) for sentence in document.sentences]
    gold_mentions = [set(sentence.mentions) for sentence in document.sentences]
    match_set = set(matches)
    for span in merge_spans(matches, model_spans, len(text), nested=tagger.span_predictor.decoder.nested)[0]:
        index = bisect_right(boundaries, span.start) - 1
        shift = boundaries[index]
        mention = Mention(span.start - shift, min(span.end, boundaries[index + 1]) - shift, span.label)
        merged[index][mention] = span.score
        if span in match_set and mention in gold_mentions[index]:
            is_correct = (span.start_char, span.end_char, span.label) in gold_ranges
            if is_correct and mention in inexact[index]:
                inexact[index].remove(mention)
            elif not is_correct and mention not in inexact[index]:
                inexact[index].append(mention)
    sentences = [
        replace(sentence, inexact_mentions=tuple(mentions))
        for sentence, mentions in zip(document.sentences, inexact, strict=True)
    ]
    return sentences, [list(mentions.items()) for mentions in merged]


def _recover_text(document: Document, word_tokenizer: WordTokenizer) -> tuple[str, list[Offsets], Sequence[TextSpan]]:
    """Return the document's text, the character range of each token, and the gold character spans."""
    tokens = [token for sentence in document.sentences for token in sentence.tokens]
    if (annotated := document.original_text) is not None:
        tokenized = tokenize_text(annotated.text, word_tokenizer)
        if tokenized.words == tokens:
            return annotated.text, tokenized.offsets, annotated.spans
    spans = join_sentences(document.sentences, unknown_label="").spans
    text = " ".join(tokens)
    return text, find_token_offsets(text, tokens), spans
