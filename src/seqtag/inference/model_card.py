"""The model card: a README for the model directory, with no training text and no local path."""

import hashlib
import re
from pathlib import Path
from typing import Any

from seqtag import __version__
from seqtag.metrics.scores import format_scores
from seqtag.models.config import ModelConfig

CARD_FILE = "README.md"

_FRONT_MATTER = b"---\nlibrary_name: seqtag\npipeline_tag: token-classification\n---\n\n"
_MARKER = b"<!-- Write your own text and metadata above this line. model.json has a checksum of the rest. -->\n"
_TEMPLATE = """
# {model} for {task}

A sequence labelling model, trained with seqtag {version}.

```python
import seqtag

tagger = seqtag.load(path)  # this directory, or "hf://USER/NAME" if it is on the Hugging Face Hub
```

## Model

{settings}
{scores}
## Limits

The model is less accurate on text that differs from its training data, and its weights can memorise that data.
Check the licences of the data and of any pretrained model before you share it.
"""
_SCORES_TEMPLATE = """
## Scores on the dev set

The dev set also selected the checkpoint, so these scores are optimistic. They do not include any rules, thresholds,
decoder or quantization that were added after training.

{table}
"""


def write_model_card(directory: Path, model_config: ModelConfig, dev_scores: dict[str, Any] | None = None) -> None:
    """Write `README.md`.

    Args:
        directory: The model directory.
        model_config: The model's config.
        dev_scores: The scores on the dev set, if they are known.
    """
    embedder = model_config.embedder
    settings = {"task": model_config.task.name, "model": model_config.model.name, "embedder": embedder.component_name}
    # Only a model from the hub has a revision. Any other name is a local path.
    if (revision := getattr(embedder, "revision", None)) is not None:
        settings["pretrained model"] = f"{getattr(embedder, 'name', '')}, revision {revision}"
    settings["labels"] = ", ".join(model_config.labels)
    if model_config.intents:
        settings["intents"] = ", ".join(model_config.intents)
    body = _TEMPLATE.format(
        model=model_config.model.name,
        task=model_config.task.name,
        version=__version__,
        settings=_format_code_block("\n".join(f"{name}: {value}" for name, value in settings.items())),
        scores=_SCORES_TEMPLATE.format(table=_format_code_block(format_scores(dev_scores))) if dev_scores else "",
    )
    (directory / CARD_FILE).write_bytes(_FRONT_MATTER + _MARKER + body.encode())


def compute_card_checksum(path: Path) -> str | None:
    """Return the SHA-256 that a card had when it was generated, or None if it is missing or was replaced by the user's.

    Args:
        path: A model directory's `README.md`. Its text above the marker is the user's to edit, and is excluded.
    """
    content = path.read_bytes().replace(b"\r\n", b"\n") if path.is_file() else b""
    _, marker, body = content.partition(_MARKER)
    return hashlib.sha256(_FRONT_MATTER + _MARKER + body).hexdigest() if marker else None


def _format_code_block(text: str) -> str:
    """Indent `text` as a Markdown code block, in which a label cannot be read as markup."""
    return "\n".join(f"    {line}" for line in re.split(r"[\r\n]+", text))
