"""The notebooks run from top to bottom."""

import json
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"
EXPECTED_OUTPUTS = {
    "quick_start": ">DRINK</small>",
    "cumulative_sum": "image/png",
    "span_decoders": "image/png",
    "extending": "best_only finds 1",
    "punctuation": "Hello, how are you",
}


@pytest.mark.parametrize(
    "path",
    [
        pytest.param(path, id=path.stem, marks=() if path.stem == "extending" else pytest.mark.slow)
        for path in sorted(NOTEBOOKS.glob("*.ipynb"))
    ],
)
def test_notebook_runs_and_displays_its_result(path):
    notebook = NotebookClient(nbformat.read(path, as_version=4), timeout=300).execute()
    assert EXPECTED_OUTPUTS[path.stem] in json.dumps([cell.get("outputs") for cell in notebook.cells])
