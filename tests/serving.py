"""Servers on loopback for tests: whowhen's own on a real uvicorn, and scripted stand-ins for others."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def wait_until(condition, seconds=60):
    give_up = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < give_up, "waited in vain"
        time.sleep(0.01)


@contextmanager
def running(diarizer, wait=True, **settings):
    """whowhen's server in a thread. It has `url` and `service`."""
    from whowhen.server import Server

    server = Server(diarizer, **{"port": 0, "token": None} | settings)
    server.thread = threading.Thread(target=server.run, daemon=True)
    server.thread.start()
    try:
        wait_until(lambda: server.started and (server.service.ready or not wait))
        yield server
    finally:
        server.should_exit = True
        server.thread.join(60)


class Exchange(BaseHTTPRequestHandler):
    """One request to a stand-in, which the test's function answers."""

    def handle_any(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(self)
        with suppress(ConnectionError):
            self.server.answer(self)

    do_GET = do_POST = do_DELETE = handle_any

    def reply(self, content, status=200, headers=None):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(body),
            **(headers or {}),
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def hang(self):
        self.server.over.wait()

    def trickle(self, opening=b"HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\n"):
        """A byte at a time, too often for any socket's timeout, for as long as the client stays."""
        self.wfile.write(opening)
        while not self.server.over.wait(0.02):
            self.wfile.write(b"x")

    def log_message(self, *arguments):
        pass


@contextmanager
def stand_in(answer):
    """A server that calls `answer(exchange)` for each request. It has `url`, and the list `seen`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Exchange) as server:
        server.answer, server.seen, server.over = answer, [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.over.set()
            server.shutdown()
