"""The table of formats, and the options and docs that come from it."""

import json
import runpy
from pathlib import Path
from pkgutil import resolve_name

import pytest
from span_samples import FORMATTERS

from seqtag.commands.input_file import InputFile
from seqtag.data.formats.registry import FORMATS

DOCS = Path(__file__).parents[1] / "docs"


def test_every_function_in_the_table_exists():
    for entry in FORMATS:
        assert entry.reader or "tags" not in entry.uses, entry.name
        for name in filter(None, (entry.detector, entry.reader)):
            assert callable(resolve_name(f"seqtag.data.formats.{name}"))


def test_documented_format_list_matches_the_table():
    generator = runpy.run_path(str(DOCS / "generate_format_table.py"))
    assert (DOCS / "formats.md").read_text() == generator["generate_page"](), "run `make docs`"


@pytest.mark.parametrize("option", ["--format", "--input-format"])
def test_format_option_overrides_detection(option, command, write):
    path = write("Oslo B-LOC\n", "columns.json")
    assert command("convert", path, "-", "--to=conll", option, "conll").out.split() == ["Oslo", "B-LOC"]


@pytest.mark.parametrize("name", ["rasa", "rasa-json", "pubtator", "gliner", "spacy-json training", "cluener"])
def test_texts_to_tag_are_read_from_annotation_formats(name, write):
    format_name = name.split()[0]
    path = str(write(FORMATTERS[name]([("Oslo is cold", [(0, 4, "LOC")])])))
    file = InputFile.from_path(path, None, None if format_name in ("rasa", "pubtator") else format_name, None)
    [(_, line)] = file.lines
    assert file.format == "json"
    assert "Oslo is cold" in line or json.loads(line) == {"tokens": ["Oslo", "is", "cold"]}
