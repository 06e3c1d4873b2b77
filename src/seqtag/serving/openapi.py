"""The OpenAPI description of routes whose bodies are msgspec types, which FastAPI cannot inspect."""

from functools import cache
from typing import Any

import msgspec
from fastapi import FastAPI

from seqtag.serving import label_studio, schemas

_REFERENCE = "#/components/schemas/{name}"
_RESPONSE_TYPES = (
    schemas.PredictResponse,
    schemas.EntitiesResponse,
    schemas.HealthResponse,
    label_studio.SetupResponse,
    schemas.ErrorResponse,
)
ERROR_DESCRIPTIONS = {
    400: "The body is not JSON.",
    408: "The upload stalled, or was too slow.",
    413: "The request exceeds the server's size limit.",
    422: "The request is not a valid input for the model, or has an unknown key.",
    503: "The queue is full. Retry later.",
}


def describe_route(response_type: type, request_type: type | None = None, *, has_errors: bool = True) -> dict[str, Any]:
    """Return the keyword arguments that document a route.

    Args:
        response_type: The body of a successful response, which is one of `_RESPONSE_TYPES`.
        request_type: The body of the request, if there is one.
        has_errors: Whether the route can respond with the statuses of `ERROR_DESCRIPTIONS`.
    """
    responses = {200: _describe_response("The result.", response_type)}
    if has_errors:
        responses |= {
            status: _describe_response(description, schemas.ErrorResponse)
            for status, description in ERROR_DESCRIPTIONS.items()
        }
    if request_type is None:
        return {"responses": responses}
    schema = msgspec.json.schema(request_type)["$defs"][request_type.__name__]
    if request_type is schemas.PredictRequest:
        schema["examples"] = [{"texts": ["Ada flew to Oslo."]}]
    request_body = {"required": True, "content": {"application/json": {"schema": schema}}}
    return {"responses": responses, "openapi_extra": {"requestBody": request_body}}


def describe_file_route() -> dict[str, Any]:
    """Return the keyword arguments that document a route whose request and response are text files."""
    request_body = {"required": True, "content": {"text/plain": {"schema": {"type": "string"}}}}
    return {"openapi_extra": {"requestBody": request_body}}


def register_schemas(app: FastAPI) -> None:
    """Add the schemas of the responses, to which the routes refer, to `/openapi.json`.

    Args:
        app: The application.
    """
    _, components = msgspec.json.schema_components(_RESPONSE_TYPES, ref_template=_REFERENCE)
    build_description = app.openapi
    app.openapi = cache(lambda: {**build_description(), "components": {"schemas": components}})  # type: ignore[method-assign]


def _describe_response(description: str, body_type: type) -> dict[str, Any]:
    schema = {"$ref": _REFERENCE.format(name=body_type.__name__)}
    return {"description": description, "content": {"application/json": {"schema": schema}}}
