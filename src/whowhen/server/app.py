"""The ASGI application, with its status routes and the files of its pages."""

import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, Literal, Unpack

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import FileResponse, HTMLResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel

from whowhen.diarizer import Diarizer
from whowhen.report.player import player_shell
from whowhen.server import diarize, live, page, transcriptions
from whowhen.server.middleware import Guard, ResponseWatcher
from whowhen.server.service import EXPECTED, Refusal, Service, answer_failure, service_of
from whowhen.server.settings import ServerKeywords, Settings
from whowhen.server.uploads import REFUSALS
from whowhen.version import VERSION

# These run on the event loop, and never wait for the queue.
_status = APIRouter(responses={status: REFUSALS[status] for status in (401, 403, 503)})
_pages = APIRouter(include_in_schema=False)
_STATIC = Path(__file__).with_name("static")
# Named here, since some systems' own tables call a script plain text.
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css"}
_ASSETS = {path.name: path for path in _STATIC.iterdir() if path.suffix in _MEDIA_TYPES}
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; frame-src 'self'; "
    "style-src 'self'; img-src data:; base-uri 'none'; form-action 'none'"
}
_DESCRIPTION = (
    "Live audio goes to the WebSocket at /v1/live, which OpenAPI cannot describe: send PCM in binary "
    'messages and then {"type": "end"}, and read the turns as JSON.'
)


def create_app(diarizer: Diarizer | None = None, **settings: Unpack[ServerKeywords]) -> FastAPI:
    """An ASGI application. Keywords are the flags of `whowhen serve`, and `token`."""
    service = Service(diarizer or Diarizer(), Settings.checked(**settings))

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        # In the background, so that probes get a 503 meanwhile, and a download does not hold up Ctrl-C.
        threading.Thread(target=service.load, daemon=True).start()
        yield
        service.queue.close()

    app = FastAPI(
        title="whowhen",
        summary="Who spoke when.",
        description=_DESCRIPTION,
        version=VERSION,
        lifespan=lifespan,
        # FastAPI's own pages would load scripts from other sites.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        exception_handlers=dict.fromkeys(EXPECTED, answer_failure),
    )
    app.state.service, app.state.progress = service, {}
    for router in (diarize.router, transcriptions.router, live.router, page.router, _status, _pages):
        app.include_router(router)
    if service.settings.token:
        description = app.openapi()
        description["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        description["security"] = [{"token": []}]
        description["paths"]["/health"]["get"]["security"] = []
    # Innermost first.
    app.add_middleware(Guard, service.settings)
    if origins := service.settings.allow_origin:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            expose_headers=["Retry-After", "Whowhen-Incomplete"],
        )
    app.add_middleware(ResponseWatcher, service.metrics)
    return app


class Health(BaseModel):
    status: Literal["ok"]
    model: str


class Model(BaseModel):
    id: str
    object: Literal["model"]
    owned_by: str


class Models(BaseModel):
    object: Literal["list"]
    data: list[Model]


@_status.get("/health", response_model=Health)
async def health(request: Request) -> Any:
    """Answers 200 once the models are loaded, however busy the server is."""
    service = service_of(request)
    service.check_open()
    return {"status": "ok", "model": service.model_name}


@_status.get("/v1/models", response_model=Models)
async def models(request: Request) -> Any:
    """The one model that the server runs."""
    service = service_of(request)
    service.check_open()
    return {"object": "list", "data": [{"id": service.model_name, "object": "model", "owned_by": "whowhen"}]}


@_status.get("/metrics", response_class=PlainTextResponse)
async def metrics(request: Request) -> Response:
    """Figures for Prometheus."""
    return Response(generate_latest(service_of(request).metrics.registry), media_type=CONTENT_TYPE_LATEST)


@_pages.get("/")
def upload_page() -> Response:
    return FileResponse(_STATIC / "upload.html", headers=_PAGE_HEADERS)


@_pages.get("/docs")
def api_page() -> Response:
    return FileResponse(_STATIC / "docs.html", headers=_PAGE_HEADERS)


@_pages.get("/static/{name}")
def asset(name: str) -> Response:
    if name not in _ASSETS:
        raise Refusal(404, "Not Found")
    return FileResponse(_ASSETS[name], media_type=_MEDIA_TYPES[_ASSETS[name].suffix])


@_pages.get("/player")
def player() -> Response:
    """The player with no recording in it. The page hands it the sound and the result."""
    return HTMLResponse(player_shell())
