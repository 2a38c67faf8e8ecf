"""The page at `/`, where a person drops a file and gets the player."""

from pathlib import Path

from fastapi import APIRouter, Response
from fastapi.responses import FileResponse, HTMLResponse

from whowhen.report.player import player_shell

router = APIRouter(include_in_schema=False)
_STATIC = Path(__file__).with_name("static")
_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; frame-src 'self'; style-src 'unsafe-inline'; "
    "img-src data:; base-uri 'none'; form-action 'none'"
)


@router.get("/")
def page() -> Response:
    return FileResponse(_STATIC / "upload.html", headers={"Content-Security-Policy": _POLICY})


@router.get("/upload.js")
def script() -> Response:
    return FileResponse(_STATIC / "upload.js", media_type="text/javascript")


@router.get("/player")
def player() -> Response:
    """The player with no recording in it. The page hands it the file and the result."""
    return HTMLResponse(player_shell())
