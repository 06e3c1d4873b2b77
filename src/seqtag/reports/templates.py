"""Rendering this package's Jinja templates, with every value escaped."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from seqtag.metrics.scores import format_interval


def render_template(name: str, **values: Any) -> str:
    """Render a template. An undefined variable is an error.

    Args:
        name: The template's file name in `seqtag.reports`.
        **values: The template's variables.
    """
    environment = Environment(
        loader=PackageLoader("seqtag.reports", ""), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters["percent"] = lambda fraction: f"{100 * fraction:.1f}"
    environment.filters["interval"] = format_interval
    return environment.get_template(name).render(**values)
