"""Running the application on uvicorn, from the first connection to a drained shutdown."""

import asyncio
import logging
import os
import socket
import time
from typing import Any

import uvicorn

from whowhen.diarizer import Diarizer
from whowhen.errors import WhowhenError
from whowhen.server.app import create_app
from whowhen.server.service import Service

# Seconds, for live streams to send their last turns, and for stopped requests to be answered.
_GRACE = 5
_log = logging.getLogger(__name__)


def serve(diarizer: Diarizer | None = None, **settings: Any) -> None:
    """Serve until SIGINT or SIGTERM. Keywords are the flags of `whowhen serve`, and `token`."""
    Server(diarizer, **settings).run()


class Server(uvicorn.Server):
    """Takes its port when it is made. `run` blocks, in any thread, until `should_exit` is set."""

    def __init__(self, diarizer: Diarizer | None = None, **settings: Any) -> None:
        app = create_app(diarizer, **settings)
        self.service: Service = app.state.service
        own = self.service.settings
        config = uvicorn.Config(
            app,
            log_config=None,
            # Uvicorn's own lines would hold the query, where a WebSocket's token may be.
            log_level="error",
            access_log=False,
            server_header=False,
            proxy_headers=False,
            ws_max_size=own.max_message_bytes,
            timeout_graceful_shutdown=round(own.drain_seconds) + _GRACE,
        )
        super().__init__(config)
        # A malformed form is told to its client, and should not let that client fill the log.
        logging.getLogger("python_multipart").setLevel(logging.ERROR)
        self._socket = _listening_socket(own.host, own.port)
        host = f"[{own.host}]" if ":" in own.host else own.host
        self.url = f"http://{host}:{self._socket.getsockname()[1]}"
        self._announced = False

    def run(self, sockets: list[socket.socket] | None = None) -> None:
        with self._socket:
            super().run([self._socket])
        if self.service.failure:
            raise self.service.failure

    async def on_tick(self, counter: int) -> bool:
        if self.service.ready and not self._announced:
            self._announced = True
            _log.info("serving %s at %s", self.service.model_name, self.url)
        return await super().on_tick(counter) or self.service.failure is not None

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        service = self.service
        service.closing.set()
        asyncio.get_running_loop().call_later(service.settings.drain_seconds, service.queue.stop_all)
        # Uvicorn would cut the streams off at once.
        patience = time.monotonic() + _GRACE
        while service.streams and time.monotonic() < patience and not self.force_exit:
            await asyncio.sleep(0.05)
        await super().shutdown(sockets)


def _listening_socket(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no address has that name"
        raise WhowhenError(f"cannot listen on {host} port {port}: {cause}") from None
    # Connections inherit this. Without it, an answer's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
