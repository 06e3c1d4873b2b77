"""Choosing the token and tag columns of a table from its content."""

import csv
import io
import random

import pytest
from format_samples import EXPECTED, NER, POS, format_rows, read_pairs, read_sentences

from seqtag import SeqtagError
from seqtag.core import schemes
from seqtag.core.records import Mention
from seqtag.data.annotations import read_annotations
from seqtag.data.config import TaskConfig
from seqtag.data.formats.protocol import ReadRequest
from seqtag.tasks.task import get_task

PUNCT = get_task(TaskConfig("punct", True, None, "marks"))
CHUNK = get_task(TaskConfig("chunk", False, 2))
LAYOUTS = {
    "column after the tags": format_rows("{word} {tag} +", "\n"),
    "annotator column": format_rows("{index}\t{word}\t{tag}\t-\tjo", "\n"),
    "offsets": format_rows("{sentence}-{index}\t{index}0-{index}5\t{word}\t{tag}", "\n"),
    "document name": format_rows("news {word} {tag}", "\n"),
    "parts of speech first": format_rows("NN {word} {tag}", "\n").replace("NN ran", "VB ran"),
    "chunks last": format_rows("{word} {tag} B-NP", "\n"),
    "empty layer": format_rows("{word}\t{tag}\tO\t_\t", "\n"),
    "empty cells": format_rows("{word}\t\t{tag}", "\n").replace("ran\t", "ran\tnote"),
    "comments": "# text = Ada\n" + format_rows("{index} {word} _ {tag}", "\n# text = Oslo\n"),
    "comments as wide as the rows": "# id 7 en\n" + format_rows("{word} _ _ {tag}", "\n# id 8 en\n"),
    "source rows": "#\tnews\t[2005]\n" + format_rows("{index}\t{word}\t{tag}\tO", "\n#\tnews\t[2006]\n"),
    "id comments and no blank lines": format_rows("{word} {tag}", "# sent_id = 2\n"),
    "id rows": "IMGID:1\n" + format_rows("{word}\t{tag}", "\nIMGID:2\n"),
    "markup rows": '<doc id="1">\n<s>\n' + format_rows("{word} {tag}", "</s>\n<s>\n") + "</s>\n</doc>\n",
    "sentence ids": format_rows("{sentence} {word} {tag}"),
    "ids that look like tags": format_rows("s_{sentence} {word} {tag}"),
    "token numbers": format_rows("{index} {word} {tag}"),
    "id column": "id,word,tag\n" + format_rows("s{sentence},{word},{tag}").replace("s1,ran", "\ns1,ran"),
    "unknown names": "Satz;Wort;Klasse\n" + format_rows("{sentence};{word};{tag}"),
    "sentence beside unknown names": "sentence,mot,ner\n" + format_rows("{sentence},{word},{tag}"),
    "parts of speech named tag": "word,tag,entity_tag\n" + format_rows("{word},NN,{tag}", "\n"),
    "header and comments": "token\tNE\tmisc\n# source = x\n" + format_rows("{word}\t{tag}\t_", "\n# page 2\n"),
    "upper-case names": "TOKEN\tNE-LIT\tNE-NESTED\n" + format_rows("{word}\t{tag}\tO", "\n"),
    "no header": format_rows("{word}, {tag}", "\n"),
    "bars": format_rows("{word}|{tag}", "\n"),
    "quoted cells": format_rows('"{word}"\t"{tag}"', "\n"),
    "language prefix": format_rows("en:{word}\t{tag}", "\n"),
    "bare labels": format_rows("{word}\t{tag}", "\n").replace("B-", "").replace("I-", ""),
    "suffixes": "Ada PER_B\nLovelace PER_I\nran O\n\nOslo LOC_B\n",
    "placeholder for O": format_rows("{word} {tag}", "\n").replace(" O\n", " _\n"),
    "label case": "Ada B-PER\nLovelace I-per\nran O\n\nOslo B-LOC\n",
    "conllu plus": "# global.columns = ID FORM CONLL:NER MISC\n1-2\tx\t_\t_\n"
    + format_rows("{index}\t{word}\t{tag}\t_", "\n"),
    "conllu plus without ids": "# global.columns = FORM NE\n" + format_rows("{word}\t{tag}", "\n# text = Oslo\n"),
    "numbered spans": "# global.columns = FORM X:NE\nAda\t1:PER\nLovelace\t1\nran\t*\n\nOslo\t1:LOC\n",
}
NESTED = [(("Oslo", "Zoo", "hired", "Ada"), ((0, 2, "ORG"), (0, 1, "LOC"), (3, 4, "PER")))]


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_layout_gives_the_same_sentences(write, name):
    assert read_pairs(write(LAYOUTS[name])) == EXPECTED


@pytest.mark.parametrize(
    "content",
    [
        "Oslo B-ORG B-LOC\nZoo I-ORG O\nhired O O\nAda B-PER O\n",
        "Oslo B-LOC B-ORG O\nZoo O I-ORG O\nhired O O O\nAda B-PER O O\n",
        "Oslo B-NP B-ORG B-LOC\nZoo I-NP I-ORG _\nhired B-VP O _\nAda B-NP B-PER _\n",
        "Oslo B-ORG|B-LOC\nZoo I-ORG\nhired O\nAda B-PER\n",
        "token,ner,nested\nOslo,B-ORG,B-LOC\nZoo,I-ORG,\nhired,O,\nAda,B-PER,\n",
        "# global.columns = FORM NE\nOslo\t1:ORG;2:LOC\nZoo\t1\nhired\t*\nAda\t3:PER\n",
    ],
)
def test_layers_are_read_as_nested_spans(write, content):
    assert read_pairs(write(content)) == NESTED


def test_layers_may_nest_spans_with_one_label(write):
    content = "the O B-LOC\ntop O I-LOC\nof O I-LOC\nOslo B-LOC I-LOC\n\nAda B-PER O\nand O O\nBo B-PER O\n"
    assert read_pairs(write(content))[0][1] == ((0, 4, "LOC"), (3, 4, "LOC"))


def test_two_label_sets_are_rejected_with_the_option_for_each(write):
    path = write("Ada B-PER B-author\nran O O\nOslo B-LOC B-city\n")
    with pytest.raises(SeqtagError, match=r"column 1 \(B-PER.*column 2 \(B-author.*=1 or --tag-column=2.*=1\+2"):
        read_pairs(path)
    assert [[label for *_, label in read_pairs(path, tag_column=column)[0][1]] for column in (1, 2, "1+2")] == [
        ["PER", "LOC"],
        ["author", "city"],
        ["PER", "author", "LOC", "city"],
    ]


def test_two_word_columns_are_rejected_with_the_option_for_each(write):
    path = write("be is O\nbe was O\nAda Ada B-PER\nto to O\nin in O\n")
    with pytest.raises(SeqtagError, match="--token-column=-3 or --token-column=1"):
        read_pairs(path)
    assert [read_pairs(path, token_column=column)[0][0][:2] for column in (-3, 1)] == [("be", "be"), ("is", "was")]


def test_label_with_a_combining_accent_equals_the_composed_one(write):
    [(_, mentions)] = read_pairs(write("a B-É\nb I-E\u0301\nc B-É\n"))
    assert mentions == ((0, 2, "É"), (2, 3, "É"))


def test_named_tag_column_is_read_alone_with_a_warning_about_the_other(write, caplog):
    assert read_pairs(write("token,tag,aspect\nAda,B-PER,O\nfish,O,B-FOOD\n"))[0][1] == ((0, 1, "PER"),)
    assert "column 'aspect' also has span tags" in caplog.text


def test_column_with_its_only_span_at_the_end_of_the_file_is_found(write):
    sentences = read_sentences(write("so O x\n\n" * 3000 + "so O x\n\n#ada B-PER x\n\nOslo B-LOC x\n"))
    assert [sentence.mentions for sentence in sentences[-2:]] == [((0, 1, "PER"),), ((0, 1, "LOC"),)]


def test_chunking_and_part_of_speech_tasks_skip_the_index_column(write):
    assert read_pairs(write("1 Ada Ada NNP B-NP B-PER\n"), CHUNK) == [(("Ada",), ((0, 1, "NP"),))]
    assert read_pairs(write("# id = 1\n1 # SYM x\n"), POS) == [(("#",), ((0, 1, "SYM"),))]


def test_comment_inside_a_sentence_keeps_the_line_numbers(write):
    [sentence] = read_sentences(write("#tag O\n# page 2 of 3\n# O\nAda B-PER\n"))
    assert (sentence.tokens, list(sentence.token_lines)) == (("#tag", "#", "Ada"), [1, 3, 4])


@pytest.mark.parametrize(
    ("content", "tokens"),
    [
        ('text\ttags\n" Hi " said Ada\tO O O O B-PER\n', ['" Hi " said Ada']),
        ('text\ttags\n" Hi Ada\tO O B-PER\nbye "\tO O\n" so "\tO O O\n', ['" Hi Ada', 'bye "', '" so "']),
        ('text,tags\n" Hi " said Ada,O O O O B-PER\n', ['" Hi " said Ada']),
        ('word\tlemma\ttag\n"\t"\tO\n""\tx\tO\n"Ada"\tx\tB-PER\n', ['" "" "Ada"']),
        ('""""\tO\nAda\tB-PER\n","\tO\n', ['" Ada ,']),
        ('word,tag\n",O\nAda,B-PER\n,,O\n', ['" Ada ,']),
    ],
)
def test_quotes_and_delimiters_are_tokens(write, content, tokens):
    assert [" ".join(words) for words, _ in read_pairs(write(content))] == tokens


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Ada B-PER\nran O\nOslo LOC\n", "data.txt:3: 'LOC' in column 1"),
        ("Ada PER\nran O\nOslo B-LOC\nBo B-PER\n", "data.txt:1: 'PER' in column 1"),
        ("Ada B:PER\nran O\n", "data.txt:1: 'B:PER'"),
        ("Ada PER\nran O\nfar O.\n", "data.txt:3: 'O.'"),
        ("Ada NNP\nran VBD\n", "data.txt:1: 'NNP'"),
        ("well COMMA\nit O\nis PERIOD\n", "use the task punct"),
        ("Ada B-PER\nran O\nfar _\n", "data.txt:3: '_'"),
        ("Ada B-PER\n#tag\n", "data.txt:2: this row has 1 column"),
        ("Ada ran\tB-PER O\n", "one sentence per row needs a header"),
        ("Ada,B-PER\n,O\nran,O\nfar,O\n", "data.txt:2: the token is empty"),
        ("sentence_id,tag\n1,B-PER\n1,O\n", "has no column of tokens"),
        ("Ada B-GN B-PER\nHolt I-GN I-PER\nran B-GV O\nto B-GP O\nBo B-GN O\n\n" * 6, "could be in column 1"),
        ("Ada " + "B-X|" * 50 + "O\n", "data.txt:1: 51 tags are stacked"),
        ("Ada B PER\nran O O\n", "the tags could be in column 1"),
    ],
)
def test_invalid_tags_are_not_read_as_another_layout(write, content, message):
    with pytest.raises(SeqtagError, match=message):
        read_pairs(write(content))


def read_marks(path):
    [stream] = read_annotations(path, ReadRequest(PUNCT)).documents[0].sentences
    return stream.tokens, stream.mentions


@pytest.mark.parametrize(
    "content",
    [
        "WORD\tPUNCT\nwell\tcomma\nit\to\nis\tPeriod\n",
        "Wort;Zeichen\nwell;,\nit;\nis;.\n",
        "Talk 1\n\nmark|token\nCOMMA|well\nO|it\nFull stop|is\n",
        "word,label\nwell,,\nit,0\nis,.\n",
        "well\t,\nit\t\nis\t.\n",
        "# id = 1\n1 well COMMA 0.1 a\n2 it O 0.4 a\n3 is PERIOD 0.9 a\n",
        "COMMA well\nO it\nPERIOD is\n",
        "well|COMMA it|O is|PERIOD\n",
    ],
)
@pytest.mark.parametrize("name", ["data.txt", "data.tsv"])
def test_punctuation_tables_give_the_same_stream(write, content, name):
    assert read_marks(write(content, name)) == (("well", "it", "is"), ((0, 1, "COMMA"), (2, 3, "PERIOD")))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Talk 1,\nwell,COMMA\nit,O\nis,PERIOD\n", "data.txt:1: the mark is empty"),
        ("word,mark\nwell,.\nit,\nis,?\nend of file\n", "data.txt:5: 'end of file' is not a row"),
    ],
)
def test_stray_line_in_a_punctuation_table_is_not_a_word(write, content, message):
    with pytest.raises(SeqtagError, match=message):
        read_marks(write(content))


def test_first_word_that_is_a_column_name_is_not_a_header(write):
    assert read_marks(write("o\tword\ncomma\tby\no\tword\n")) == (("word", "by", "word"), ((1, 2, "COMMA"),))


def test_inspect_and_the_log_name_the_chosen_columns(command, write):
    output = command("inspect", write("1 Oslo B-ORG B-LOC\n2 Zoo I-ORG O\n"))
    assert "\ntokens in column 1, tags in columns 2 and 3\n" in output.out
    assert "(conll, BIO); tokens in column 1, tags in columns 2 and 3" in output.err


WORDS = ["the", "ada", "oslo", "ran", "text", "word", "tag", "i", "o", "b-52", "é", "杭", "12", "1,5", "x|y", "a/b"]
SYMBOLS = ["#", "#tag", '"', "'", ",", ";", "|", "-", "_", ".", "?", "<s>", "=", "O", "I"]
EXTRA_COLUMNS = {
    "index": lambda generator, sentence, row: str(row + 1),
    "sentence_id": lambda generator, sentence, row: str(sentence + 1),
    "pos": lambda generator, sentence, row: generator.choice(["NN", "VB", "DT"]),
    "chunk": lambda generator, sentence, row: generator.choice(["B-NP", "B-VP", "O"]),
    "score": lambda generator, sentence, row: f"{generator.random():.2f}",
    "misc": lambda generator, sentence, row: "_",
    "annotator": lambda generator, sentence, row: "jo",
}


def format_random_table(generator, sentences):
    """Return sentences of (token, tag) pairs with random other columns, column order, header and delimiter."""
    names = ["token", "tag", *generator.sample(list(EXTRA_COLUMNS), generator.randint(0, 3))]
    generator.shuffle(names)
    header_style = generator.choice([None, None, str.lower, str.upper, lambda name: f"Spalte_{name}"])
    rows = [list(map(header_style, names))] if header_style else []
    has_blank_rows = "sentence_id" not in names or generator.random() < 0.5
    for number, pairs in enumerate(sentences):
        for row, (token, tag) in enumerate(pairs):
            cells = {"token": token, "tag": tag}
            rows.append([cells.get(name) or EXTRA_COLUMNS[name](generator, number, row) for name in names])
        if has_blank_rows:
            rows.append([])
    delimiter = generator.choice(" \t\t,;|")
    if delimiter == " " or (delimiter == "\t" and generator.random() < 0.7):
        return "".join(delimiter.join(row) + "\n" for row in rows)
    text = io.StringIO()
    quoting = generator.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows(rows)
    return text.getvalue()


def count_refusals(write, generator, make_case, read_file, trial_count):
    refusal_count = 0
    for _ in range(trial_count):
        sentences, expected = make_case()
        content = format_random_table(generator, sentences)
        try:
            actual = read_file(write(content))
        except SeqtagError:
            refusal_count += 1
        else:
            assert actual == expected, content
    return refusal_count


def test_random_tag_tables_are_read_back_equal_or_rejected(write):
    generator = random.Random(0)

    def make_case():
        scheme = generator.choice([schemes.IOB1, schemes.BIO, schemes.BIOES, schemes.BILOU])
        expected = []
        for _ in range(generator.randint(2, 6)):
            tokens = tuple(generator.choices(WORDS * 3 + SYMBOLS, k=generator.randint(4, 9)))
            start, middle, end = sorted(generator.sample(range(len(tokens)), 3))
            mentions = Mention(start, middle, generator.choice(["PER", "y-z"])), Mention(middle, end, "PER")
            expected.append((tokens, mentions))
        tags = [scheme.encode_mentions(mentions, len(tokens)) for tokens, mentions in expected]
        return [zip(tokens, row, strict=True) for (tokens, _), row in zip(expected, tags, strict=True)], expected

    assert count_refusals(write, generator, make_case, lambda path: read_pairs(path, NER), 300) < 10


def test_random_punctuation_tables_are_read_back_equal_or_rejected(write):
    generator = random.Random(0)
    spellings = [["O", "COMMA", "PERIOD"], ["o", "comma", "period"], ["0", ",", "."], ["None", "Comma", "Fullstop"]]

    def make_case():
        names = generator.choice(spellings)
        words = generator.choices(WORDS, k=24)
        marks = [0, 1, 2, *generator.choices(range(3), [4, 1, 1], k=21)]
        pairs = [(word, names[mark]) for word, mark in zip(words, marks, strict=True)]
        mentions = tuple((index, index + 1, spellings[0][mark]) for index, mark in enumerate(marks) if mark)
        return [pairs[:10], pairs[10:]], (tuple(words), mentions)

    assert count_refusals(write, generator, make_case, read_marks, 300) < 10
