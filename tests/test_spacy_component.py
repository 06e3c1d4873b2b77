"""The spaCy pipeline component."""

import shutil
import tomllib
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest

spacy = pytest.importorskip("spacy")

TEXT = "Ada flew to Oslo."


@pytest.fixture
def build_pipeline(ner_run):
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    EntryPoint("seqtag", project["entry-points"]["spacy_factories"]["seqtag"], "spacy_factories").load()

    def build_with_config(**config):
        nlp = spacy.blank("en")
        nlp.add_pipe("seqtag", config={"model": str(ner_run.run_dir), **config})
        return nlp

    return build_with_config


def list_entities(doc):
    return [(entity.text, entity.label_) for entity in doc.ents]


def test_pipe_gives_the_spans_of_the_tagger(build_pipeline, tagger):
    texts = [TEXT, "", "🙂  Ada flew\nto Oslo. Ada flew."]
    docs = list(build_pipeline().pipe(texts, batch_size=2))
    assert list_entities(docs[0]) == [("Ada", "PER"), ("Oslo", "LOC")]
    for doc, prediction in zip(docs, tagger.predict(texts), strict=True):
        expected = [(span.start_char, span.end_char, span.label) for span in prediction.spans]
        for spans in (doc.ents, doc.spans["seqtag"]):
            assert [(span.start_char, span.end_char, span.label_) for span in spans] == expected
        scores = [span.score for span in prediction.spans]
        assert doc.spans["seqtag"].attrs["scores"] == pytest.approx(scores, abs=1e-4)


@pytest.mark.parametrize(("overwrite_ents", "label"), [(False, "CITY"), (True, "LOC")])
def test_earlier_entities_are_kept_unless_overwritten(build_pipeline, overwrite_ents, label):
    nlp = build_pipeline(overwrite_ents=overwrite_ents)
    nlp.add_pipe("entity_ruler", first=True).add_patterns([{"label": "CITY", "pattern": "Oslo"}])
    assert list_entities(nlp(TEXT)) == [("Ada", "PER"), ("Oslo", label)]


def test_missing_model_is_refused_when_the_component_is_added(build_pipeline, tagger):
    with pytest.raises(ValueError, match="not found at mistyped"):
        build_pipeline(model="mistyped")
    assert build_pipeline().pipe_labels["seqtag"] == tagger.labels


def test_saved_pipeline_needs_no_original_file(build_pipeline, ner_run, write):
    shutil.copytree(ner_run.model_dir, "original")
    write('{"label": "VERB", "regex": "fle"}', "original/my_rules.jsonl")
    build_pipeline(model="original", rules="original/my_rules.jsonl", threshold={"PER": 1}).to_disk("pipeline")
    shutil.rmtree("original")
    spacy.load("pipeline").to_disk("pipeline")
    assert list_entities(spacy.load("pipeline")(TEXT)) == [("flew", "VERB"), ("Oslo", "LOC")]
