"""Subword ids, compared with the output of the `tokenizers` library."""

import random
import string

import pytest
from tiny_encoders import WORDS
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers

from seqtag.features.subword_features import SpecialTokenConfig, SubwordFeatures
from seqtag.features.subwords import Subwords

SPECIAL_TOKENS = ["<unk>", "<pad>", "<mask>", "<extra_id_0>"]
MODELS = {
    "wordpiece": lambda: (models.WordPiece(unk_token="<unk>"), trainers.WordPieceTrainer, {}),
    "wordpiece_with_short_limit": lambda: (
        models.WordPiece(unk_token="<unk>", max_input_chars_per_word=3),
        trainers.WordPieceTrainer,
        {},
    ),
    "bpe": lambda: (models.BPE(unk_token="<unk>"), trainers.BpeTrainer, {}),
    "bpe_with_suffix": lambda: (models.BPE(unk_token="<unk>"), trainers.BpeTrainer, {"end_of_word_suffix": "</w>"}),
    "word_level": lambda: (models.WordLevel(unk_token="<unk>"), trainers.WordLevelTrainer, {}),
    "unigram": lambda: (models.Unigram(), trainers.UnigramTrainer, {"unk_token": "<unk>"}),
}


def train_tokenizer(model_name, lowercase):
    model, trainer_class, options = MODELS[model_name]()
    tokenizer = Tokenizer(model)
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=lowercase)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    trainer = trainer_class(vocab_size=300, special_tokens=SPECIAL_TOKENS, show_progress=False, **options)
    tokenizer.train_from_iterator(WORDS, trainer)
    return tokenizer


def build_sentencepiece(pieces):
    tokenizer = Tokenizer(
        models.Unigram([(token, 0.0) for token in SPECIAL_TOKENS] + [(piece, -5.0) for piece in pieces], 0)
    )
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.add_special_tokens(SPECIAL_TOKENS)
    return tokenizer


@pytest.mark.parametrize("lowercase", [True, False])
@pytest.mark.parametrize("model_name", MODELS)
def test_fast_paths_match_full_pipeline(model_name, lowercase):
    tokenizer = train_tokenizer(model_name, lowercase)
    generator = random.Random(0)
    alphabet = string.ascii_letters + string.digits + "é-'杭"
    random_words = ["".join(generator.choices(alphabet, k=generator.choice([1, 2, 5, 101]))) for _ in range(300)]
    pieces = sorted(filter(str.isalnum, tokenizer.get_vocab()))
    words = [generator.choice(["", " "]) + word for word in [*WORDS, *random_words, *pieces]]
    expected = [tuple(tokenizer.encode(word).ids) for word in words]
    subwords = Subwords(tokenizer.to_str().encode())
    assert subwords(words[:3]) == expected[:3]
    assert subwords(words) == expected


def test_legacy_mode_returns_ids_of_old_formats():
    tokenizer = train_tokenizer("bpe_with_suffix", lowercase=False)
    definition = tokenizer.to_str().encode()
    assert Subwords(definition)(["a"]) == [(tokenizer.token_to_id("a</w>"),)]
    assert Subwords(definition, legacy=True)(["a"]) == [(tokenizer.token_to_id("a"),)]


def test_sentencepiece_encodes_special_tokens_as_plain_text():
    tokenizer = build_sentencepiece(["▁", *sorted(set("".join(SPECIAL_TOKENS)))])
    actual = Subwords(tokenizer.to_str().encode())(SPECIAL_TOKENS)
    assert ["".join(map(tokenizer.id_to_token, ids)) for ids in actual] == ["▁" + token for token in SPECIAL_TOKENS]
    assert [len(ids) for ids in actual] == [1 + len(token) for token in SPECIAL_TOKENS]


def test_space_pieces_are_excluded_from_word_pooling():
    tokenizer = build_sentencepiece(["▁", "杭", "州", "。", "▁to", ","])
    features = SubwordFeatures(
        Subwords(tokenizer.to_str().encode()), SpecialTokenConfig([], [], 0, 1, 64), recase=False
    )
    arrays = features([[["to", ",", "杭", "州", "。"]]])
    pieces = [tokenizer.id_to_token(index) for index in arrays["input_ids"][0]]
    assert pieces == ["▁to", "▁", ",", "杭", "州", "。"]
    assert [pieces[index] for index in arrays["subwords"]] == ["▁to", ",", "杭", "州", "。"]
    assert arrays["subword_counts"].tolist() == [1] * 5
