"""The demo page and the API reference. Neither loads an external resource."""

from fastapi import FastAPI
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader

from seqtag.inference.tagger import Tagger
from seqtag.serving.openapi import ERROR_DESCRIPTIONS

_MAX_INLINE_LABELS = 10
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; connect-src 'self'"
    )
}


def add_page_routes(app: FastAPI, tagger: Tagger) -> None:
    """Add `GET /` and `GET /docs`.

    Args:
        app: The application, with all of its other routes.
        tagger: The served model.
    """
    environment = Environment(loader=PackageLoader("seqtag.serving", ""), autoescape=True, trim_blocks=True)
    values = {
        "task": tagger.task,
        "labels": tagger.labels,
        "has_many_labels": len(tagger.labels) > _MAX_INLINE_LABELS,
        "has_intents": bool(tagger.model_config.intents),
        "has_rules": tagger.rule_set is not None,
        "example": _choose_example(tagger),
        "reads_text": tagger.task.has_plain_word_input(tagger.model_config),
    }
    demo_page = environment.get_template("page.html").render(values)
    docs_page = environment.get_template("docs.html").render(values, api=app.openapi(), errors=ERROR_DESCRIPTIONS)

    @app.get("/", include_in_schema=False)
    async def get_demo_page() -> HTMLResponse:
        return HTMLResponse(demo_page, headers=_HEADERS)

    @app.get("/docs", include_in_schema=False)
    async def get_docs_page() -> HTMLResponse:
        return HTMLResponse(docs_page, headers=_HEADERS)


def _choose_example(tagger: Tagger) -> str:
    """A model directory holds no training text, so the example follows from the task and the language."""
    if tagger.task.is_stream:
        return "well it was late so we went home did you see the others they left before us"
    if tagger.model_config.language == "zh":
        return "王小明昨天从上海去了北京。"
    if tagger.task.has_intents:
        return "find a flight from boston to denver on friday morning"
    return "Ada flew to Oslo. She met Darwin at the Royal Society in London."
