"""The `requirements.txt` of an ONNX directory: what tagging and serving import, which excludes torch."""

from importlib.metadata import PackageNotFoundError, version

from seqtag import __version__
from seqtag.models.config import ModelConfig

REQUIREMENTS_FILE = "requirements.txt"

_REQUIREMENTS = (
    "fastapi",
    "huggingface-hub",
    "jinja2",
    "msgspec",
    "numba",
    "numpy",
    "onnxruntime",
    "pyyaml",
    "regex",
    "rjieba",
    "safetensors",
    "tokenizers",
    "tqdm",
    "typing-extensions",
    "uvicorn[standard]",
)
_REQUIREMENTS_BY_EMBEDDER = {"contextual": ("ml-dtypes", "onnx")}
_HEADER = f"""\
# What seqtag {__version__} needs to tag with this model and to serve it, without torch. Install seqtag itself without
# its dependencies, from a checkout or a wheel, and likewise any package that provides a registered component:
#     pip install -r requirements.txt
#     pip install --no-deps PATH_TO_SEQTAG
"""


def format_requirements(model_config: ModelConfig) -> str:
    """Return the file's content. Each installed package is pinned to the version that the export was verified with.

    Args:
        model_config: The exported model's config.
    """
    requirements = [*_REQUIREMENTS, *_REQUIREMENTS_BY_EMBEDDER.get(model_config.embedder.component_name, ())]
    return _HEADER + "".join(f"{_pin_requirement(requirement)}\n" for requirement in sorted(requirements))


def _pin_requirement(requirement: str) -> str:
    try:
        # A local version, such as `+cpu`, is on no index.
        return f"{requirement}=={version(requirement.partition('[')[0]).partition('+')[0]}"
    except PackageNotFoundError:  # The `serve` extra is not needed to export.
        return requirement
