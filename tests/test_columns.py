"""Column files, tagging schemes and the detection of a corpus's splits."""

import random

import pytest
from seqeval.metrics.sequence_labeling import get_entities

from seqtag import SeqtagError
from seqtag.core import limits, schemes
from seqtag.core.records import Mention, flatten_sentences
from seqtag.data.annotations import read_annotations
from seqtag.data.config import ColumnConfig, DataConfig, TaskConfig
from seqtag.data.corpus import load_corpus
from seqtag.data.formats.protocol import ReadRequest
from seqtag.data.splits import find_splits
from seqtag.tasks.task import get_task

NER = get_task(TaskConfig("ner", False, None))
POS = get_task(TaskConfig("pos", True, 1))
CHUNK = get_task(TaskConfig("chunk", False, 2))
CLEAN_CONTENT = "Ada B-PER\nLovelace I-PER\nran O\n\nOslo B-LOC\n"


def read_pairs(path, task=NER, **column_config):
    return [
        (sentence.tokens, sentence.mentions)
        for sentence in flatten_sentences(
            read_annotations(path, ReadRequest(task, ColumnConfig(**column_config))).documents
        )
    ]


def make_data_config(**paths):
    return DataConfig(**{key: str(value) for key, value in paths.items()})


@pytest.mark.parametrize(
    "content",
    [
        CLEAN_CONTENT,
        "\ufeff" + CLEAN_CONTENT,
        CLEAN_CONTENT.replace("\n", "\r\n"),
        CLEAN_CONTENT.replace("\n", "\r"),
        CLEAN_CONTENT.replace("\n\n", "\n \t\n\n\xa0\n"),
        CLEAN_CONTENT.rstrip(),
        "\n\n" + CLEAN_CONTENT + "\n\n",
        CLEAN_CONTENT.replace(" ", "\t"),
        CLEAN_CONTENT.replace(" ", "   ").replace("\n", " \n"),
        CLEAN_CONTENT.replace(" ", " \t\t").replace("\n", "\t\n"),
        CLEAN_CONTENT.replace(" O", "\tO"),
        CLEAN_CONTENT.replace("B-PER", "b-per").replace("B-LOC", "b-loc").replace(" O", " o"),
        CLEAN_CONTENT.replace("-", "_"),
        "-DOCSTART- -X- -X- O\n\n" + CLEAN_CONTENT,
    ],
)
def test_whitespace_line_ending_and_case_variants_read_identically(write, content):
    assert read_pairs(write(content)) == [(("Ada", "Lovelace", "ran"), ((0, 2, "PER"),)), (("Oslo",), ((0, 1, "LOC"),))]


def test_special_character_tokens_are_preserved(write):
    tokens = ("#rain", "#", "\u3000", "10 000", "a\u2028b", "\xa0", '"', "${", "???")
    assert read_pairs(write("".join(f"{token}\tO\n" for token in tokens)))[0][0] == tokens
    assert read_pairs(write("\u3000 O\n# O\n"))[0][0] == ("\u3000", "#")


@pytest.mark.parametrize(
    ("tags", "scheme", "mentions"),
    [
        ("I-LOC I-LOC B-LOC O I-PER", "IOB1", [(0, 2, "LOC"), (2, 3, "LOC"), (4, 5, "PER")]),
        ("I-LOC I-LOC B-LOC O", "IOB1", [(0, 2, "LOC"), (2, 3, "LOC")]),
        ("B-LOC I-LOC B-LOC", "BIO", [(0, 2, "LOC"), (2, 3, "LOC")]),
        ("U-PER U-PER", "BILOU", [(0, 1, "PER"), (1, 2, "PER")]),
        ("B-X M-X E-X S-X", "BMES", [(0, 3, "X"), (3, 4, "X")]),
        ("S-creative-work B-a.b E-a.b", "BIOES", [(0, 1, "creative-work"), (1, 3, "a.b")]),
        ("B I O", "BIO", [(0, 2, "SPAN")]),
    ],
)
def test_tagging_scheme_is_detected(write, tags, scheme, mentions):
    annotations = read_annotations(write("".join(f"w {tag}\n" for tag in tags.split())), ReadRequest(NER))
    assert (annotations.scheme, list(annotations.documents[0].sentences[0].mentions)) == (scheme, mentions)


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ("B-X O B-X O I-LOC I-LOC", ((4, 6, "LOC"),)),
        ("I-X O I-X O I-LOC B-LOC", ()),
        ("S-X O O O B-X O", ((4, 5, "X"),)),
    ],
)
def test_mentions_that_violate_the_scheme_are_ill_formed(write, tags, expected):
    annotations = read_annotations(write("".join(f"w {tag}\n" for tag in tags.split())), ReadRequest(NER))
    [sentence] = flatten_sentences(annotations.documents)
    assert sentence.ill_formed_mentions == expected
    assert sentence.slice_tokens(0, 4).ill_formed_mentions == ()
    assert sentence.slice_tokens(4, 6).ill_formed_mentions == tuple(
        (start - 4, end - 4, label) for start, end, label in expected
    )


def test_random_tag_sequences_decode_as_in_seqeval():
    generator = random.Random(0)
    for _ in range(500):
        tags = generator.choices(schemes.BIOES.list_tags("XY"), k=generator.randint(0, 8))
        expected = [(start, end + 1, label) for label, start, end in get_entities(tags)]
        assert list(schemes.read_mentions(schemes.split_tags(tags))) == expected


@pytest.mark.parametrize("scheme", [schemes.IOB1, schemes.BIO, schemes.BIOES, schemes.BILOU, schemes.BMES])
def test_scheme_round_trip_preserves_mentions(scheme):
    generator = random.Random(1)
    for _ in range(200):
        boundaries = sorted(generator.sample(range(11), 6))
        mentions = tuple(
            Mention(*boundaries[index : index + 2], generator.choice("XY"))
            for index in range(5)
            if generator.random() < 0.7
        )
        assert schemes.read_mentions(schemes.split_tags(scheme.encode_mentions(mentions, 10))) == mentions


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a O\n\nb O\nc B-\n", r"data.txt:4: 'B-' in column 1"),
        ("a O\nb PER\nc B-PER\n", r"data.txt:2: 'PER'"),
        ("a O\nb\n", r"data.txt:2: this row has 1 column\(s\), but line 1 has 2"),
        ("a O\nNew York B-LOC\n", "data.txt:2: this row has 3"),
        ("a O\ncafé O\n".encode("latin-1"), "data.txt:2: this is not UTF-8 text.*latin-1"),
        (CLEAN_CONTENT.encode("utf-16"), "data.txt:1: this is not UTF-8"),
        (CLEAN_CONTENT.encode("utf-16-le"), "data.txt:1: this is not UTF-8"),
        ("\n\n", "holds no sentences"),
        ("a\nb\n", "data.txt:1: rows have one column"),
    ],
)
def test_invalid_file_raises_an_error_with_its_line_number(write, content, message):
    with pytest.raises(SeqtagError, match=message):
        read_pairs(write(content))


def test_encoding_option_decodes_the_file(write):
    assert read_pairs(write("café O\n".encode("latin-1")), encoding="latin-1")[0][0] == ("café",)
    assert read_pairs(write("café O\n".encode("utf-16")), encoding="utf-16")[0][0] == ("café",)
    assert read_pairs(write("\ufeffcafé O\n"), encoding="utf-8")[0][0] == ("café",)
    with pytest.raises(SeqtagError, match="'latin-99' is not an encoding"):
        read_pairs(write(CLEAN_CONTENT), encoding="latin-99")


def test_line_over_the_length_limit_is_rejected(write, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LINE_CHARACTERS", 10)
    with pytest.raises(SeqtagError, match=r"data.txt:2: the line is over 10 characters"):
        read_pairs(write("12345678 O\n123456789 O\n"))


def test_columns_are_selected_by_task_and_by_option(write):
    path = write("Ada NNP B-NP B-PER\n")
    assert [read_pairs(path, task)[0][1][0].label for task in (NER, POS, CHUNK)] == ["PER", "NNP", "NP"]
    assert read_pairs(path, tag_column=-2)[0][1][0].label == "NP"
    assert read_pairs(write("B-PER Ada\n"), token_column=1, tag_column=0) == [(("Ada",), ((0, 1, "PER"),))]
    with pytest.raises(SeqtagError, match="no column 5"):
        read_pairs(path, tag_column=5)
    with pytest.raises(SeqtagError, match="holds span tags, but task=pos"):
        read_pairs(write(CLEAN_CONTENT), POS)


def test_docstart_marks_documents(write):
    documents = read_annotations(write("-DOCSTART- O\n\na O\n\nb O\n-DOCSTART- O\nc O\n"), ReadRequest(NER)).documents
    assert [[(sentence.tokens, sentence.line) for sentence in document.sentences] for document in documents] == [
        [(("a",), 3), (("b",), 5)],
        [(("c",), 7)],
    ]


@pytest.mark.parametrize(
    "names",
    [
        ["train.txt", "valid.txt", "test.txt"],
        ["eng.train", "eng.testa", "eng.testb"],
        ["wnut17train.conll", "emerging.dev.conll", "emerging.test.annotated"],
        ["Train", "val.tsv", "latest_TEST.tsv"],
    ],
)
def test_common_file_names_map_to_their_splits(write, tmp_path, names):
    for name in [*names, "README.md", "trainer.py", "._train.txt", "latest.log"]:
        write(CLEAN_CONTENT, name)
    assert [path.name for path in find_splits(make_data_config(dir=tmp_path)).values()] == names


def test_ambiguous_or_missing_train_split_raises_an_error(write, tmp_path):
    with pytest.raises(SeqtagError, match=r"No file in .* has 'train'"):
        load_corpus(NER, make_data_config(dir=tmp_path))
    train_path = write(CLEAN_CONTENT, "train.a")
    write(CLEAN_CONTENT, "train.b")
    with pytest.raises(SeqtagError, match=r"several train files \(train.a, train.b\)"):
        find_splits(make_data_config(dir=tmp_path))
    assert find_splits(make_data_config(dir=tmp_path, train=train_path)) == {"train": train_path}


def test_dev_is_held_out_when_there_is_no_dev_file(write, caplog):
    train = write("\n".join(f"w{index} B-X\n" for index in range(50)))
    corpus = load_corpus(NER, make_data_config(train=train, test=write("a B-NEW\n", "test.txt")))
    train_tokens, dev_tokens = (
        {sentence.tokens for sentence in flatten_sentences(documents)}
        for documents in (corpus.train, corpus.held_out["dev"])
    )
    assert (len(train_tokens), len(dev_tokens), train_tokens & dev_tokens) == (43, 7, set())
    assert "7 training sentence(s) are held out" in caplog.text


@pytest.mark.corpus
@pytest.mark.parametrize(
    ("directory", "sizes"),
    [
        ("conll2003", [14041, 3250, 3453]),
        ("media", [12908, 1259, 3005]),
        ("peoples-daily", [16193, 2318, 4636]),
        ("weibo", [1350, 270, 270]),
        ("wnut17", [3394, 1009, 1287]),
    ],
)
def test_real_corpora_have_their_published_sentence_counts(corpora, directory, sizes):
    corpus = load_corpus(NER, make_data_config(dir=corpora / directory))
    assert [len(flatten_sentences(documents)) for documents in (corpus.train, *corpus.held_out.values())] == sizes


@pytest.mark.corpus
def test_position_suffixes_are_removed_from_every_weibo_split(corpora):
    corpus = load_corpus(NER, make_data_config(dir=corpora / "weibo"))
    for documents in (corpus.train, *corpus.held_out.values()):
        assert {token for sentence in flatten_sentences(documents) for token in sentence.tokens if len(token) > 1} == {
            "\ufffd\ufffd"
        }


@pytest.mark.corpus
def test_conll_gives_the_same_entities_in_both_schemes(corpora):
    iob1 = read_pairs(corpora / "conll2003/eng.testb")
    assert iob1 == read_pairs(corpora / "conll2003-bio/test.txt")
    assert sum(len(mentions) for _, mentions in iob1) == 5648


def test_label_count_over_the_limit_is_rejected(write):
    path = write("".join(f"NN word{index}\n\n" for index in range(2001)))
    with pytest.raises(SeqtagError, match="2,001 different labels"):
        load_corpus(POS, make_data_config(train=path, dev=path))
