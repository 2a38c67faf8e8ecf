"""The application: its routes, and what stands before them."""

import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware

from whowhen.diarizer import Diarizer
from whowhen.server import diarize, live, page, status, transcriptions
from whowhen.server.guard import Guard
from whowhen.server.lingering import LingeringClose
from whowhen.server.metrics import Counting
from whowhen.server.refusal import EXPECTED, answer_failure
from whowhen.server.service import Service
from whowhen.server.settings import Settings
from whowhen.version import VERSION


def create_app(diarizer: Diarizer | None = None, **settings: Any) -> FastAPI:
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
        version=VERSION,
        lifespan=lifespan,
        # Those pages would load scripts from other sites.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        exception_handlers=dict.fromkeys(EXPECTED, answer_failure),
    )
    app.state.service = service
    for module in (diarize, transcriptions, live, status, page):
        app.include_router(module.router)
    if service.settings.token:
        _declare_token(app)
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
    app.add_middleware(Counting, service.metrics)
    app.add_middleware(LingeringClose)
    return app


def _declare_token(app: FastAPI) -> None:
    description = app.openapi()
    description["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    description["security"] = [{"token": []}]
    description["paths"]["/health"]["get"]["security"] = []
