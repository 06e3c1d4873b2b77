"""The manual: its examples run, its links resolve, and it documents every setting."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
import yaml
from conftest import SAMPLE, SMALL
from tiny_encoders import save_encoder

import seqtag
from seqtag.data.corpus import SAMPLES_DIRECTORY

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
GUIDES = (
    "training",
    "tagging",
    "annotations",
    "punctuation",
    "intents",
    "models",
    "sweeps",
    "deploying",
    "python",
    "scoring",
    "convert",
    "improving-data",
    "tutorial",
    "lightning",
    "extending",
    "rules",
    "integrations",
)
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
# The server and standard input have tests with real processes.
COMMAND = re.compile(r"^(?:\$ )?seqtag (?!serve|predict out$)(.*?)(?: \[--.*| > .*)?$", re.MULTILINE)


@pytest.fixture
def example_files(ner_run, command):
    """The files that the examples assume to exist."""
    shutil.copytree(SAMPLE, "corpus")
    shutil.copytree(SAMPLE, ".", dirs_exist_ok=True)
    shutil.copytree(ner_run.run_dir, "out")
    shutil.copy(SAMPLES_DIRECTORY / "prose/train.txt", "prose.txt")
    shutil.copy(SAMPLES_DIRECTORY / "prose/test.txt", "texts.txt")
    Path("rules.jsonl").write_text(BLOCK.findall((DOCS / "rules.md").read_text())[0][1])
    for name in ("gold.txt", "predicted.txt"):
        shutil.copy("test.txt", name)
    for name in ("export.jsonl", "more.jsonl"):
        command("convert", "train.txt", name, "--to", "doccano")


def make_offline(arguments):
    """Shorten a training to one epoch that needs no download."""
    keys = {argument.partition("=")[0] for argument in arguments}
    if "resume" in keys or not (arguments[0] in ("-m", "audit") or "=" in arguments[0]):
        return arguments
    if "run_dir=out" in arguments:
        shutil.rmtree("out")
    embedder = ["embedder=scratch", *SMALL] * ("init_from" not in keys)
    if "encoder" in keys:
        embedder = ["embedder=scratch"]
    if "embedder=transformer" in arguments:
        embedder = [f"embedder.name={save_encoder('wordpiece', 'encoder')}"]
    return [*arguments, *embedder, "trainer.max_epochs=1"]


@pytest.mark.parametrize("page", [ROOT / "README.md", *(DOCS / f"{name}.md" for name in GUIDES)], ids=lambda p: p.stem)
def test_page_examples_run(page, example_files, command, monkeypatch):
    train, names, example_count = seqtag.train, {"seqtag": seqtag}, 0
    monkeypatch.setattr(seqtag, "train", lambda *settings, **keywords: train(*make_offline(settings), **keywords))
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(code, names)
            example_count += 1
        for line in COMMAND.findall(code) if not language else []:
            command(*make_offline(shlex.split(line)))
            example_count += 1
    assert example_count


@pytest.mark.parametrize("page", [*ROOT.glob("*.md"), *DOCS.glob("*.md")], ids=lambda page: page.stem)
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", BLOCK.sub("", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists(), path
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], path


def test_api_reference_matches_the_docstrings():
    generator = runpy.run_path(str(DOCS / "generate_api_reference.py"))
    assert (DOCS / "api.md").read_text() == generator["generate_reference"](), "run `make docs`"


def test_every_public_name_is_documented():
    assert [name for name in seqtag.__all__ if f"`seqtag.{name}" not in (DOCS / "python.md").read_text()] == []


@pytest.mark.parametrize("example", re.findall(r"```python\n(.*?)```", (DOCS / "layers.md").read_text(), re.DOTALL))
def test_the_layer_examples_run(example):
    names = {}
    exec("import seqtag\n" + example, names)
    assert names.keys() & {"best", "candidates"}


@pytest.mark.parametrize(
    "choices", ["model=gss embedder=transformer", "embedder=vectors embedder.path=x", "data.dir=x"]
)
def test_every_setting_is_documented(command, choices):
    config, page = (
        yaml.safe_load(command(*choices.split(), "--cfg", "job").out),
        (DOCS / "configuration.md").read_text(),
    )
    keys = {
        f"{group}.{key}" for group in ("data", "model", "embedder", "optimizer", "trainer") for key in config[group]
    }
    assert {key for key in keys if f"`{key}`" not in page} == {"model.name", "model.head", "embedder.kind"}
