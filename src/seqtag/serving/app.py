"""The routes of `seqtag serve`."""

import logging
from functools import partial
from typing import Annotated, Any, TypeVar

import msgspec
from fastapi import FastAPI, HTTPException, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse, Response
from starlette.requests import ClientDisconnect
from starlette.routing import Route

import seqtag
from seqtag.core.errors import SeqtagError, suggest_choice
from seqtag.core.prediction import Prediction
from seqtag.data.formats.subtitles import SubtitleDocument
from seqtag.data.formats.whisper import WhisperDocument, parse_timed_text
from seqtag.data.lines import find_encoding_error
from seqtag.inference.tagger import Tagger
from seqtag.serving import label_studio, schemas
from seqtag.serving.admission import AdmissionControl, wait_for_response
from seqtag.serving.batcher import Batcher
from seqtag.serving.openapi import describe_file_route, describe_route, register_schemas
from seqtag.serving.pages import add_page_routes

log = logging.getLogger(__name__)

_Body = TypeVar("_Body")
_REQUEST_KEYS = schemas.PredictRequest.__struct_fields__
_JSON = "application/json"


def create_app(tagger: Tagger, *, max_body: int, max_queue: int) -> FastAPI:
    """Return the ASGI application. The tagger is warmed up first, so the server is ready once it responds.

    Args:
        tagger: The model to serve.
        max_body: The maximum size of a request body, in bytes.
        max_queue: The maximum number of requests in progress.
    """
    app = FastAPI(title="seqtag", version=seqtag.__version__, docs_url=None, redoc_url=None)
    batcher = Batcher(tagger)
    admission = AdmissionControl(max_body, max_queue)
    backend = label_studio.LabelStudioBackend(tagger)

    # Each `name` determines the route's operation id in the OpenAPI schema, which generated clients depend on.
    @app.post("/predict", name="predict", **describe_route(schemas.PredictResponse, schemas.PredictRequest))
    async def predict_texts(request: Request) -> Response:
        """Tag texts. Label Studio also posts here, with a body of its own."""
        _check_query(request)
        with admission.admit_request() as reservation:
            content = await admission.read_body(request, reservation)
            body = _decode_predict_request(content)
            if isinstance(body, schemas.PredictRequest):
                encode = partial(_encode_predictions, body)
                response = batcher.submit_request(body.texts, len(content), encode, body.threshold)
            else:
                encode = partial(backend.encode_results, body)
                response = batcher.submit_request(backend.get_texts(body), len(content), encode)
            return Response(await wait_for_response(request, response), media_type=_JSON)

    # This route matches first. It skips FastAPI's dependency injection, which costs as much as the rest of the route.
    app.router.routes.insert(0, Route("/predict", predict_texts, methods=["POST"]))

    @app.get("/todos/single_sentence", name="single_sentence", **describe_route(schemas.EntitiesResponse))
    async def predict_single_sentence(
        request: Request, task: Annotated[str, Query(description="The text.")]
    ) -> Response:
        """Tag one text, and return its entities."""
        _check_query(request)
        with admission.admit_request() as reservation:
            admission.reserve_bytes(reservation, len(task.encode()))
            response = batcher.submit_request([task], reservation.byte_count, _encode_entities)
            return Response(await wait_for_response(request, response), media_type=_JSON)

    @app.get("/health", name="health", **describe_route(schemas.HealthResponse, has_errors=False))
    async def get_health() -> JSONResponse:
        """Describe the model. The server responds only after the model has warmed up."""
        model_name = tagger.model_config.model.name
        return JSONResponse({"status": "ok", "task": tagger.task.name, "model": model_name, "labels": tagger.labels})

    @app.post("/setup", name="setup", **describe_route(label_studio.SetupResponse, label_studio.SetupRequest))
    async def check_project(request: Request) -> JSONResponse:
        """Connect a Label Studio project, if its labeling configuration fits the model."""
        with admission.admit_request() as reservation:
            body = _decode_body(await admission.read_body(request, reservation), label_studio.SetupRequest)
        try:
            return JSONResponse(backend.check_project(body))
        except SeqtagError as error:
            log.warning("Label Studio cannot connect. %s", error)  # It shows its user only the status.
            raise

    @app.post("/webhook", include_in_schema=False)
    async def acknowledge_event(request: Request) -> JSONResponse:
        with admission.admit_request() as reservation:
            body = _decode_body(await admission.read_body(request, reservation), label_studio.WebhookRequest)
        if body.action == "START_TRAINING":
            raise SeqtagError("The server does not train. Export the annotations, and run seqtag data.train=FILE.")
        return JSONResponse({})

    if tagger.task.restores_text:

        @app.post("/subtitles", name="subtitles", response_class=PlainTextResponse, **describe_file_route())
        async def punctuate_subtitles(request: Request) -> Response:
            """Punctuate SRT, WebVTT or Whisper's JSON. The body and the response are the file, in UTF-8."""
            _check_query(request)
            with admission.admit_request() as reservation:
                content = await admission.read_body(request, reservation)
                document = await run_in_threadpool(_parse_subtitles, content)
                response = batcher.submit_request(document.texts, len(content), partial(_encode_subtitles, document))
                return PlainTextResponse(await wait_for_response(request, response))

    _add_error_handlers(app)
    register_schemas(app)
    add_page_routes(app, tagger)
    return app


def _add_error_handlers(app: FastAPI) -> None:
    @app.exception_handler(SeqtagError)
    async def handle_invalid_input(_: Request, error: SeqtagError) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 422)

    @app.exception_handler(RequestValidationError)
    async def handle_invalid_query(_: Request, error: RequestValidationError) -> JSONResponse:
        first_error = error.errors()[0]
        return JSONResponse({"detail": f"The query parameter {first_error['loc'][-1]}: {first_error['msg']}."}, 422)

    @app.exception_handler(ClientDisconnect)
    async def handle_disconnect(_: Request, error: ClientDisconnect) -> JSONResponse:
        return JSONResponse({"detail": "The client disconnected."}, 400)


def _check_query(request: Request) -> None:
    """Refuse an option in the URL, where it has no effect. Other parameters may belong to a proxy."""
    if request.scope["query_string"] and (names := request.query_params.keys() & set(_REQUEST_KEYS)):
        raise SeqtagError(f"{min(names)} has no effect in the URL. Put it in the JSON body of POST /predict.")


def _decode_body(content: bytearray, body_type: type[_Body], hint: str = "") -> _Body:
    try:
        return msgspec.json.decode(content, type=body_type)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise HTTPException(422 if isinstance(error, msgspec.ValidationError) else 400, f"{error}.{hint}") from None


def _decode_predict_request(content: bytearray) -> schemas.PredictRequest | label_studio.TasksRequest:
    hint = ' Send JSON such as {"texts": ["Ada flew to Oslo."]}.'
    try:
        return _decode_body(content, schemas.PredictRequest, hint)
    except HTTPException:
        keys = _decode_body(content, dict[str, msgspec.Raw], hint).keys()
        if "tasks" in keys and "texts" not in keys:
            return _decode_body(content, label_studio.TasksRequest)
        if unknown_keys := keys - set(_REQUEST_KEYS):
            key = min(unknown_keys)[:80]
            raise SeqtagError(f"The body has the unknown key {key!r}. {suggest_choice(key, _REQUEST_KEYS)}") from None
        raise


def _encode_predictions(body: schemas.PredictRequest, predictions: list[Prediction]) -> bytes:
    entries: list[dict[str, Any]] = []
    for prediction in predictions:
        entry = prediction.to_dict()
        if body.sentences:
            entry["sentences"] = prediction.sentences
        if body.redact:
            entry["redacted"] = prediction.redact_text(None if body.redact is True else body.redact)
        entries.append(entry)
    return msgspec.json.encode({"predictions": entries})


def _parse_subtitles(content: bytearray) -> SubtitleDocument | WhisperDocument:
    text = content.decode(errors="surrogateescape")
    if find_encoding_error(text, None):
        raise SeqtagError("The body is not UTF-8 text. Convert the file to UTF-8.")
    return parse_timed_text(text, "The body")


def _encode_subtitles(document: SubtitleDocument | WhisperDocument, predictions: list[Prediction]) -> bytes:
    return document.format_content(list(map(str, predictions))).encode()


def _encode_entities(predictions: list[Prediction]) -> bytes:
    [prediction] = predictions
    entities = [
        schemas.Entity(word=span.text, start=span.start_char, end=span.end_char, type=span.label)
        for span in prediction.spans
    ]
    return msgspec.json.encode(schemas.EntitiesResponse(string=prediction.text, entities=entities))
