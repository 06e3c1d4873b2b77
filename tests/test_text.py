"""Splitting raw text into tokens and sentences."""

import itertools
import random
import re
import string
from dataclasses import replace
from itertools import pairwise

import msgspec
import pytest

from seqtag.core.records import AnnotatedText, TextSpan
from seqtag.inference.batch_tokenization import split_texts
from seqtag.text.alignment import fit_tokenizer_to_spans, split_annotated_text
from seqtag.text.conventions import fit_word_tokenizer
from seqtag.text.normalization import normalize_text
from seqtag.text.tokenization import tokenize_text, tokenize_texts
from seqtag.text.word_hashes import hash_word
from seqtag.text.word_tokenizer import _ASCII_PIECE, _PIECE, WordTokenizer, _find_token_boundaries, _split_chunk

NEWS = [
    "He did n't see Acme Corp. 's well-known U.S. plant .",
    "It 's AT&T , not AT&T , that won 2-1 and paid $ 5 , said J. Smith of Acme Corp. on Monday .",
]


UNPUNCTUATED = ["will it rain in paris", "play some jazz"]


def fit_tokenizer(corpus):
    return fit_word_tokenizer([line.split() for line in corpus])


def split_sentences(text, corpus=NEWS):
    tokenized = tokenize_text(text, fit_tokenizer(corpus))
    starts = [tokenized.offsets[index][0] for index in tokenized.sentence_starts]
    return [text[start:end] for start, end in pairwise([*starts, len(text)])]


def tokenize_words(text, corpus=NEWS):
    return tokenize_text(text, fit_tokenizer(corpus)).words


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("pay 4,250.75 now.", "pay 4,250.75 now ."),
        ("(Ada's dog didn’t bark...)", "( Ada 's dog did n’t bark ... )"),
        ('"Oslo-based," said O\'Neil.', '" Oslo-based , " said O\'Neil .'),
        ("Acme Corp., the U.K. and K. Lee's AT&T.", "Acme Corp. , the U.K. and K. Lee 's AT&T ."),
        ("one,two $5 10%", "one , two $ 5 10 %"),
        ("see https://example.org/a?b=1, a.b@example.org.", "see https://example.org/a?b=1 , a.b@example.org ."),
        ("我住在杭州Oslo 2024年", "我 住 在 杭 州 Oslo 2024 年"),
        ("हिंदी cafe\u0301 İzmir", "हिंदी cafe\u0301 İzmir"),
        ("Oslo🙂👍🏽\xa0x\u200by", "Oslo 🙂 👍🏽 xy"),
        ("🇳🇴🇸🇪🇩 👨\u200d👩\u200d👧", "🇳🇴 🇸🇪 🇩 👨\u200d👩\u200d👧"),
        ("می\u200cخواهم", "می\u200cخواهم"),
        ("moved to Paris.Then left", "moved to Paris . Then left"),
        ("to Paris.I left in 1990.She too", "to Paris . I left in 1990 . She too"),
        ("Mr.Smith of St.Louis", "Mr. Smith of St. Louis"),
        ("example.org, Amazon.Com, ASP.NET, Node.js, a.it", "example.org , Amazon.Com , ASP.NET , Node.js , a.it"),
        ("Ada.King@example.org", "Ada.King@example.org"),
        ("EE. UU. y Tpr. Li", "EE. UU. y Tpr. Li"),
        ("Prof. Jones v. Lee", "Prof. Jones v. Lee"),
    ],
)
def test_tokens_follow_news_corpus_conventions(text, expected):
    assert tokenize_words(text) == expected.split(" ")


def test_conventions_follow_the_corpus():
    text = "l'hôtel isn't #well-known"
    assert tokenize_words(text, ["l' eau is n't a well - known , hard - won # sign"]) == [
        "l'",
        "hôtel",
        "is",
        "n't",
        "#",
        "well",
        "-",
        "known",
    ]
    assert tokenize_words(text, ["l'eau isn't #rain , #snow or well-known"]) == ["l'hôtel", "isn't", "#well-known"]


def test_ordinals_keep_period_if_corpus_has_ordinals():
    assert tokenize_words("2. Ada won in 1996.", ["2. Bob", "2. Eve won in 1996 ."]) == [
        "2.",
        "Ada",
        "won",
        "in",
        "1996",
        ".",
    ]
    corpus = ["5. Bob", "5. Eve won .", "12. Ada", "12. Al"]
    assert tokenize_words("Google paid $5. Apple paid $12.", corpus) == [
        "Google",
        "paid",
        "$",
        "5",
        ".",
        "Apple",
        "paid",
        "$",
        "12",
        ".",
    ]
    assert tokenize_words("7. Ada 8. Bob kam am 3. Mai", corpus) == ["7.", "Ada", "8.", "Bob", "kam", "am", "3.", "Mai"]


@pytest.mark.parametrize(
    ("corpus", "expected"),
    [(NEWS, "Ave. B."), (UNPUNCTUATED, "Ave . B ."), (["Mr . J . Lee and Dr . K . Li of Acme Inc ."], "Ave . B .")],
)
def test_abbreviation_period_follows_corpus(corpus, expected):
    assert tokenize_words("Ave. B.", corpus) == expected.split(" ")


@pytest.mark.parametrize(
    ("text", "expected_words", "expected_tokens"),
    [
        ("to Amster-\ndam.", ["to", "Amsterdam", "."], ["to", "Amster-\ndam", "."]),
        ("AMSTER- \r\n  DAM", ["AMSTERDAM"], None),
        ("Amster\xad\ndam", ["Amsterdam"], None),
        ("Jean-\nPaul", ["Jean-Paul"], None),
        ("COVID-\n19", ["COVID-19"], None),
        ("Oslo-\nbased", ["Oslo-based"], None),
        ("ice-cream, ice-\ncream", ["ice-cream", ",", "ice-cream"], ["ice-cream", ",", "ice-\ncream"]),
        ("pre-\nand", ["pre", "-", "and"], ["pre", "-", "and"]),
        ("John&nbsp;Smith", ["John", "Smith"], ["John", "Smith"]),
        ("AT&amp;T", ["AT&T"], None),
        ("AT&amp;amp;T", ["AT&T"], None),
        ("&quot;Caf&eacute;&#8221;", ['"', "Café", "”"], ["&quot;", "Caf&eacute;", "&#8221;"]),
        ("O&#x27;Neil", ["O'Neil"], None),
        ("R&D; &bogus;", ["R&D", ";", "&", "bogus", ";"], ["R&D", ";", "&", "bogus", ";"]),
        ("Gold\u200bman", ["Goldman"], None),
        ("Gold&shy;m\u200da\u2060n", ["Goldman"], None),
        ("\ufeff\u200eOslo\u200b \u200d", ["Oslo"], ["Oslo"]),
    ],
)
def test_words_are_normalized_and_tokens_are_original(text, expected_words, expected_tokens):
    tokenized = tokenize_text(text, fit_tokenizer(NEWS))
    assert tokenized.words == expected_words
    assert tokenized.tokens == [text[start:end] for start, end in tokenized.offsets] == (expected_tokens or [text])
    assert tokenized.sentence_starts == [0]


def test_tokens_and_offsets_cover_random_text():
    generator = random.Random(0)
    word_tokenizer = fit_tokenizer([*NEWS, "1. 杭州 1. 北京"])
    parts = [*"aZ09 .,-'’\"@/:#\n\r\t\u200b\u200d\u0301杭🙂\ud800\x1c", "n't", "'s", "www.", "Corp.", "http://"]
    parts += ["&amp;", "&nbsp;", "&#8203;", "ab-\n", "\xad", "1.", "The", ":)", "?", "🇳", "ー", "ก", "²"]
    for _ in range(3000):
        text = "".join(generator.choices(parts, k=generator.randint(0, 14)))
        original_tokens, words, offsets, starts = tokenize_text(text, word_tokenizer)
        assert all(words)
        assert "".join(words) == "".join(normalize_text(text).text.split())
        assert original_tokens == [text[start:end] for start, end in offsets]
        assert all(start < end <= next_start for (start, end), (next_start, _) in pairwise([*offsets, (len(text), 0)]))
        assert all(token == word for token, word in zip(original_tokens, words, strict=True) if token.isalnum())
        assert all(a < b for a, b in pairwise([*starts, len(words)]))


@pytest.mark.parametrize(
    "sentences",
    [
        ["Acme Corp. won. ", 'He said "No!" ', "Why? ", "It's 3.5 km."],
        ["A title\n\n", "the rest"],
        ["Ada Lovelace\n", "London, 1843\n", "She wrote a long note on the engine that year."],
        ["The first programs were published in 1843 by Ada\nLovelace, who had translated an Italian article."],
        ["我住在杭州。", "他呢？"],
        ["Google paid $5. ", "Apple paid $12. ", "I am 25. ", "Ada won 3 - 0. ", "Bob said no. ", "Eve left."],
        ["She moved to Paris.", "Then she left!", "Bob stayed on example.org."],
        ["He lives in the U.S. ", "She works at Acme Inc. ", "It is small."],
        ["great food. ", "would go again! :) ", "see you"],
        ["1. Ada Lovelace\n", "2. Marie Curie"],
        ["The European\nCommission said on\nThursday that it\ndisagreed.\n", "Bonn agreed."],
        ["He met the European\nCommission on Monday."],
        ["Officials from\nthe\nEuropean\nCommission met Prof.\nJones."],
        ["Ada Lovelace\n", "Marie Curie\n", "Oslo"],
        ["Ada flew to Oslo\n", "Bob flew to Paris"],
        ["Dear Ada,\n", "Oslo is cold.\n", "Best regards,\n", "Bob"],
        ["Things to see in town\n", "- Oslo Zoo\n", "- Akershus."],
    ],
)
def test_sentence_boundaries_match_expected(sentences):
    assert split_sentences("".join(sentences)) == sentences


@pytest.mark.parametrize("corpus", [NEWS, UNPUNCTUATED])
@pytest.mark.parametrize(
    "text",
    [
        "Ask Prof. Jones about Mt. Vernon.",
        "See Smith v. Jones, No. 12, and Lee et al. [2011] on p. 4.",
        "ring dr. Holt",
        "Prof. He cites Vol. II of it.",
        "El Sr. García vive en EE. UU. desde mayo.",
        "Er traf z. B. Dr. Weber bzw. Hr. Abel am 3. Oktober.",
        "Gen. Patton met Tpr. J. A. Smith and Mme. Curie on Jan. 5.",
        "The U.S. Senate took approx. 5 days, e.g. The Week.",
        '"Why?" he asked, and Yahoo! said... nothing.',
    ],
)
def test_abbreviations_do_not_end_sentences(text, corpus):
    assert split_sentences(text, corpus) == [text]


def test_final_period_is_separated_from_abbreviation_that_training_did_not_have():
    tokenized = tokenize_text('Lee Bros. sued "Li Bros." He left Acme Corp. She left Li Ltd.', fit_tokenizer(NEWS))
    expected = ['Lee Bros. sued " Li Bros . "', "He left Acme Corp.", "She left Li Ltd ."]
    assert list(map(" ".join, tokenized.split_sentences())) == expected


def test_annotated_text_is_tokenized_like_tagged_text():
    text = "Prof. Li left AT&amp;T for Amster-\ndam.Then Gold\u200bman paid $5. John&nbsp;Smith left."
    names = ["AT&amp;T", "Amster-\ndam", "Gold\u200bman", "John&nbsp;Smith"]
    annotated = AnnotatedText(
        text, tuple(TextSpan(text.index(name), text.index(name) + len(name), "X") for name in names)
    )
    word_tokenizer = fit_tokenizer_to_spans([annotated])
    for cut in (False, True):
        sentences = split_annotated_text(annotated, word_tokenizer, None, cut=cut)
        assert [list(sentence.tokens) for sentence in sentences] == tokenize_text(
            text, word_tokenizer
        ).split_sentences()
        mentions = [sentence.tokens[start:end] for sentence in sentences for start, end, _ in sentence.mentions]
        assert mentions == [("AT&T",), ("Amsterdam",), ("Goldman",), ("John", "Smith")]
        assert [sentence.inexact_mentions for sentence in sentences] == [(), (), ()]


def test_span_that_ends_before_abbreviation_period_aligns_with_tokens():
    annotated = AnnotatedText("She left Acme Inc. today", (TextSpan(9, 17, "ORG"),))
    [sentence] = split_annotated_text(annotated, fit_tokenizer_to_spans([annotated]), None, cut=False)
    assert (sentence.tokens[2:5], sentence.inexact_mentions) == (("Acme", "Inc", "."), ())


@pytest.mark.parametrize(
    ("corpus", "text", "expected"),
    [
        (["李华 今天 去 了 上海 。"], "王小明昨天去了北京。", "王小明 昨天 去 了 北京 。"),
        (["王 小明 住 在 北京 大学 。"], "王小明住在北京大学，ABC公司", "王 小明 住 在 北京 大学 ， ABC 公司"),
        (["中国人民银行 行长 来 了"], "中国人民银行行长", "中国人民银行 行长"),
        (["私 は 東京 に 行き ます 。"], "私はロンドンに行きます。", "私 は ロンドン に 行き ます 。"),
        (["ฉัน ไป ตลาด"], "ฉันไปกรุงเทพ", "ฉัน ไป กรุงเทพ"),
        (["王 小 明 去 了 北 京 。"], "王小明去了北京。", "王 小 明 去 了 北 京 。"),
    ],
)
def test_unspaced_scripts_are_segmented_as_in_training(corpus, text, expected):
    assert tokenize_words(text, corpus) == expected.split(" ")


def test_serialized_tokenizer_contains_no_training_word():
    line = "Mail ada@example.org or Marie-Claire and Lovelace+King at Smith. James' 王小明 Zyx. Ltd"
    annotated = AnnotatedText("Ask Smith. Jones", (TextSpan(4, 16, "PER"),))
    old_format = {"joins": [], "whole": ["Marie-Claire", "Zyx.", "2."], "clitics": [], "elisions": []}
    word_tokenizers = [
        fit_tokenizer([line] * 3),
        fit_tokenizer_to_spans([annotated]),
        msgspec.convert(old_format, WordTokenizer),
    ]
    for word_tokenizer in word_tokenizers:
        saved = msgspec.json.encode(word_tokenizer).decode().lower()
        assert not [word for word in ("ada", "marie", "lovelace", "smith", "james", "王", "zyx") if word in saved]
    for word_tokenizer in word_tokenizers[::2]:
        reloaded = msgspec.json.decode(msgspec.json.encode(word_tokenizer), type=WordTokenizer)
        assert tokenize_text("Marie-Claire Zyx. Ltd", reloaded).words == ["Marie-Claire", "Zyx.", "Ltd"]


def test_word_hash_is_stable():
    assert hash_word("123456789") == 0xCBF43926  # The published check value of CRC-32


def test_word_with_period_only_at_sentence_ends_is_not_an_abbreviation():
    assert split_sentences("Ask Smith. Jones left.", ["Ask Smith.", "I saw Smith."]) == ["Ask Smith. ", "Jones left."]


@pytest.mark.parametrize("unit", ["🇳🇴", ".", "a.", "www.é", "a@", "&amp", '."', "e\u0301\u0316", "ab-\n", "A\n", "京"])
def test_long_repetitions_are_tokenized_without_loss(unit):
    text = unit * 5000
    tokenized = tokenize_text(text, fit_tokenizer([*NEWS, "北京 上海"]))
    assert "".join(tokenized.words) == "".join(normalize_text(text).text.split())


def test_split_chunk_fast_path_matches_general_path():
    word_tokenizer = fit_word_tokenizer([line.split() for line in [*NEWS, "(so (so (no Yahoo! Yahoo! Corp."]])
    word_tokenizers = [
        word_tokenizer,
        fit_tokenizer(NEWS),
        replace(word_tokenizer, parts_digits=True),
        replace(word_tokenizer, characters=True),
    ]
    for chunk in map(
        "".join,
        itertools.product(
            ["", "(", '"'],
            ["so", "Corp", "Prof", "Yahoo", "www", "A", "12", "b2", "1-2-3", "1/2", "4.5"],
            ["", *',.!)"'],
        ),
    ):
        for word_tokenizer in word_tokenizers:
            assert list(_split_chunk(word_tokenizer, chunk)) == [
                chunk[start:end] for start, end in pairwise(_find_token_boundaries(word_tokenizer, chunk))
            ]


def test_ascii_pattern_finds_the_same_pieces_as_the_unicode_pattern():
    generator = random.Random(0)
    for _ in range(500):
        chunk = "".join(generator.choices(string.printable + "..--", k=8))
        assert _ASCII_PIECE.findall(chunk) == _PIECE.findall(chunk)


def test_batch_tokenization_matches_tokenizing_each_text():
    generator = random.Random(0)
    spaces = [chr(code) for code in range(0x10000) if chr(code).isspace()]
    parts = [*spaces, *[" "] * 30, *"ab.,!-'(杭é\ud800\0😎", "Corp.", "&amp;", "well-\nknown", "www.a.org", "3. Mai"]
    texts = ["".join(generator.choices(parts, k=generator.randint(0, 20))) for _ in range(1500)]
    word_tokenizer = fit_tokenizer(NEWS)
    for conventions in (word_tokenizer, replace(word_tokenizer, characters=True)):
        assert tokenize_texts(texts, conventions, split_texts) == [tokenize_text(text, conventions) for text in texts]
    assert tokenize_texts([" ", ""], word_tokenizer, split_texts) == [([], [], [], [])] * 2


def test_one_sentence_shortcut_matches_the_general_path(monkeypatch):
    generator = random.Random(0)
    parts = [*string.printable, *[" "] * 30, *["Corp", "Mr", "."] * 5]
    texts = ["".join(generator.choices(parts, k=generator.randint(0, 6))) for _ in range(4000)]
    word_tokenizer = fit_tokenizer(NEWS)
    actual = [tokenize_text(text, word_tokenizer) for text in texts]
    monkeypatch.setattr("seqtag.text.tokenization._ONE_SENTENCE", re.compile("(?!)"))
    assert actual == [tokenize_text(text, word_tokenizer) for text in texts]
