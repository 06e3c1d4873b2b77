"""WebAnno TSV 3."""

import pytest
from format_samples import EXPECTED, POS, read_pairs, read_sentences

from seqtag import SeqtagError

ENTITY_LAYER = "SP=de.tudarmstadt.ukp.dkpro.core.api.ner.type.NamedEntity|identifier|value"
CUSTOM_LAYER = "SP=webanno.custom.Term|kind"


def format_webanno(layers, rows):
    """Return an export of the rows, whose cells are separated by spaces. Each starts with an id and offsets."""
    lines = ["#FORMAT=WebAnno TSV 3.3", *(f"#T_{layer}" for layer in layers), ""]
    for row in rows:
        if row.split()[0].endswith("-1"):
            lines += ["", "#Sentence.id=s", "#Text=omitted"]
        lines.append(row.replace(" ", "\t") + "\t")
    return "\n".join(lines) + "\n"


def test_entities_are_read_beside_other_layers(write):
    layers = ["SP=a.pos.POS|PosValue|coarseValue", ENTITY_LAYER, "CH=a.Link|referenceType|referenceRelation"]
    rows = [
        "1-1 0-3 Ada NNP N Q1[1] PER[1] pr[1] *->1-1",
        "1-2 4-12 Lovelace NNP N Q1[1] PER[1] _ _",
        "1-3 13-16 ran VBD V _ _ _ _",
        "2-1 17-21 Oslo NNP N * LOC _ _",
    ]
    path = write(format_webanno(layers, rows))
    assert read_pairs(path) == EXPECTED
    assert [label for *_, label in read_pairs(path, POS)[0][1]] == ["NNP", "NNP", "VBD"]
    assert read_pairs(path, tag_column="identifier")[0][1] == ((0, 2, "Q1"),)
    assert read_pairs(write(2 * path.read_text())) == 2 * EXPECTED


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (["1-1 0-1 a X", "1-2 2-3 b X"], [("a b", [(0, 1, "X"), (1, 2, "X")])]),
        (["1-1 0-1 a X[1]|Y[2]", "1-2 2-3 b X[1]"], [("a b", [(0, 2, "X"), (0, 1, "Y")])]),
        (["1-1 0-1 | x\\_y\\|z\\[1\\]", "1-2 2-3 \\_ _"], [("| _", [(0, 1, "x_y|z[1]")])]),
        (["1-1 0-7 🙂Oslos _", "1-1.1 2-6 Oslo LOC"], [("🙂 Oslo s", [(1, 2, "LOC")])]),
        (["1-1 0-1 a X[1]", "1-2 2-4 bc X[1]", "1-2.1 2-3 b X[1]"], [("a b c", [(0, 2, "X")])]),
        (["1-1 0-1 a X[1]", "2-1 2-3 b X[1]", "3-1 4-5 c _"], [("a b", [(0, 2, "X")]), ("c", [])]),
    ],
    ids=["adjacent", "stacked", "escaped", "sub-token", "ends in a sub-token", "crosses sentences"],
)
def test_spans_follow_the_format_definition(write, rows, expected):
    actual = read_pairs(write(format_webanno([CUSTOM_LAYER], rows)))
    assert [(" ".join(tokens), list(mentions)) for tokens, mentions in actual] == expected


def test_span_without_a_value_marks_its_tokens_as_unannotated(write):
    [sentence] = read_sentences(write(format_webanno([CUSTOM_LAYER], ["1-1 0-1 a *", "1-2 2-3 b X"])))
    assert (sentence.mentions, sentence.unknown_indices) == (((1, 2, "X"),), (0,))


def test_layers_without_features_are_labelled_with_their_names(write):
    path = write(format_webanno(["SP=a.Drug|", "SP=a.Dose|"], ["1-1 0-1 a * _", "1-2 2-3 b _ *"]))
    assert read_pairs(path)[0][1] == ((0, 1, "Drug"), (1, 2, "Dose"))


def test_two_labelled_layers_are_rejected_with_the_option_for_each(write):
    layers = [CUSTOM_LAYER, "SP=a.Frame|name|ROLE_a.Frame:roles_a.Link|a.Term"]
    path = write(format_webanno(layers, ["1-1 0-1 a X _ _ _", "1-2 2-3 b _ sale seller 1-1"]))
    with pytest.raises(SeqtagError, match=r"--tag-column=Term.kind, .* --tag-column=Term.kind\+Frame.name"):
        read_pairs(path)
    assert read_pairs(path, tag_column="Frame")[0][1] == ((1, 2, "sale"),)
    assert read_pairs(path, tag_column="Term.kind+Frame.name")[0][1] == ((0, 1, "X"), (1, 2, "sale"))


@pytest.mark.parametrize("row", ["1-2 2-3", "1-2 0-1 b _", "1-1.1 5-6 b X", "b 2-3 b _"])
def test_malformed_row_raises_an_error_with_its_line(write, row):
    with pytest.raises(SeqtagError, match=r"data.txt:8: "):
        read_pairs(write(format_webanno([CUSTOM_LAYER], ["1-1 0-1 a X", row])))
