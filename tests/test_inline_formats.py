"""Tags attached to words, and spans between inline tags."""

import pytest
from format_samples import EXPECTED, POS, read_pairs

from seqtag import SeqtagError


@pytest.mark.parametrize(
    "content",
    [
        "Ada|B-PER Lovelace|I-PER ran|O\nOslo|B-LOC\n",
        "-DOCSTART-|-X-|O\n\nAda|NNP|I-PER Lovelace|NNP|I-PER ran|VBD|O\n\nOslo|NNP|I-LOC\n",
        "Ada/PER Lovelace/PER ran/O\nOslo/LOC\n",
        "<PER>Ada Lovelace</PER> ran\n<LOC>Oslo</LOC>\n",
        "<DOC>\n<s><ENAMEX TYPE=\"PER\">Ada Lovelace</ENAMEX> ran</s>\n<s><ne type='LOC'>Oslo</NE></s>\n</DOC>\n",
        "<START:PER> Ada Lovelace <END> ran\n\n<START:LOC> Oslo <END>\n",
    ],
)
def test_each_notation_gives_the_same_sentences(write, content, caplog):
    assert read_pairs(write(content)) == EXPECTED
    assert "WARNING" not in caplog.text


def test_word_may_contain_the_separator(write):
    assert read_pairs(write("||O a|b|B-X c|O d|O e|O\n")) == [(("|", "a|b", "c", "d", "e"), ((1, 2, "X"),))]
    assert read_pairs(write("1/2/CD cup/NN of/IN\n"), POS)[0][0] == ("1/2", "cup", "of")


def test_inline_tags_may_nest_and_escape_their_text(write):
    [(tokens, mentions)] = read_pairs(write("<ORG><LOC>Oslo</LOC> &amp; Co</ORG> has 3 < 4 cars\n"))
    assert (" ".join(tokens), mentions) == ("Oslo & Co has 3 < 4 cars", ((0, 3, "ORG"), (0, 1, "LOC")))


def test_markup_in_a_token_is_not_an_inline_tag(write):
    assert read_pairs(write("<b>x</b>\tO\nAda\tB-PER\n"))[0][0] == ("<b>x</b>", "Ada")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("<PER>Ada</PER> ran\n<LOC>Oslo is cold\n", "data.txt:2: <LOC> is not closed"),
        ("<PER>Ada</LOC> ran\n", "data.txt:1: </LOC> does not match"),
        ("a|O b|O c|O d|O e|O\nf|O g|O h|O i|O Ada\n", "data.txt:2: 'Ada' is not 2 fields"),
        ("Ada/B-PER\nLovelace/I-PER\n", "one word per line"),
    ],
)
def test_malformed_line_raises_an_error_with_its_number(write, content, message):
    with pytest.raises(SeqtagError, match=message):
        read_pairs(write(content))
