"""A gateway on loopback in front of HAPI. A test can make it fail, or ask for a login."""

import threading
import time
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import httpx

_PASSED_ON = (
    *("accept", "cache-control", "content-type", "x-meta-snapshot-mode"),
    *("if-match", "if-none-match", "if-none-exist"),
)


class Request(NamedTuple):
    method: str
    path: str
    headers: Message
    body: bytes
    at: float


class Front:
    """`intercept` answers a request with (status, headers, body), or passes it on with None."""

    def __init__(self, hapi):
        self.intercept = lambda request: None
        self.requests = []
        self.port = 0
        self._hapi = httpx.Client(base_url=hapi.removesuffix("/fhir"), timeout=120)
        self.open()
        self.url = f"http://127.0.0.1:{self.port}/fhir"

    def open(self, tls=None):
        front = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                request = Request(self.command, self.path, self.headers, sent, time.monotonic())
                front.requests.append(request)
                status, headers, body = front.intercept(request) or front._forward(request)
                self.send_response(status)
                for name, value in (headers | {"Content-Length": len(body)}).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

            do_PUT = do_POST = do_DELETE = do_GET

            def log_message(self, *_):
                """Tests read `requests`."""

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        self._server.socket.listen(256)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_address[1]
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def sent(self, method):
        return [request for request in self.requests if request.method == method]

    def _forward(self, request):
        headers = {name: request.headers[name] for name in _PASSED_ON if name in request.headers}
        answer = self._hapi.request(
            request.method, request.path, headers=headers, content=request.body
        )
        kept = {name: answer.headers[name] for name in ["Location"] if name in answer.headers}
        return answer.status_code, kept, answer.content
