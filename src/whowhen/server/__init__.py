"""The HTTP server. It needs the `serve` extra."""

from whowhen.errors import require_extra

require_extra("serve", "fastapi", "prometheus_client", "python_multipart", "uvicorn")

from whowhen.server.app import create_app  # noqa: E402
from whowhen.server.listening import Server, serve  # noqa: E402

__all__ = ["Server", "create_app", "serve"]
