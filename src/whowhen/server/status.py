"""What a server says about itself. These run on the event loop, and never wait for the queue."""

from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel

from whowhen.server.service import service_of
from whowhen.server.uploads import REFUSALS

router = APIRouter(responses={status: REFUSALS[status] for status in (401, 403, 503)})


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


@router.get("/health", response_model=Health)
async def health(request: Request) -> Any:
    """Answers 200 once the models are loaded, however busy the server is."""
    service = service_of(request)
    service.check_open()
    return {"status": "ok", "model": service.model_name}


@router.get("/v1/models", response_model=Models)
async def models(request: Request) -> Any:
    """The one model that the server runs."""
    service = service_of(request)
    service.check_open()
    return {"object": "list", "data": [{"id": service.model_name, "object": "model", "owned_by": "whowhen"}]}


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(request: Request) -> Response:
    """Figures for Prometheus."""
    return Response(generate_latest(service_of(request).metrics.registry), media_type=CONTENT_TYPE_LATEST)
