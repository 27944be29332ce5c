"""The life of an unattended command: probes, metrics, signals and a watchdog."""

import os
import signal
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from radsect.errors import SetupError
from radsect.process import logs
from radsect.process.logs import log
from radsect.process.settings import ServiceSettings

_DRAIN_SECONDS = 25  # Under Kubernetes' default grace period.
# As shares of --stall-seconds without progress.
_NOT_READY, _NOT_LIVE, _EXIT = 0.25, 1, 2


class Health:
    """Liveness follows the loop's progress, because a process can be up and still be stuck."""

    def __init__(self, stall_seconds: float) -> None:
        #: Set by SIGTERM or SIGINT. The loop finishes its batch and returns.
        self.stopping = threading.Event()
        self.ready = False
        self._stall_seconds = stall_seconds
        self._progressed_at = time.monotonic()

    def progressed(self) -> None:
        self._progressed_at = time.monotonic()

    @property
    def stalls(self) -> float:
        """How many times over the allowed time has passed without progress."""
        return (time.monotonic() - self._progressed_at) / self._stall_seconds


def start(settings: ServiceSettings) -> Health:
    """Sets up logs, signals, the watchdog and, if a port is set, the probes."""
    logs.configure(settings.log_level)
    health = Health(settings.stall_seconds)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: health.stopping.set())
    threading.Thread(target=_watch, args=(health,), daemon=True).start()
    if settings.metrics_port is not None:
        _serve(health, settings.metrics_host, settings.metrics_port)
    return health


def _watch(health: Health) -> None:
    """Ends a hung process where no orchestrator would. Kafka undoes whatever was in flight."""
    while not health.stopping.wait(1):
        if health.stalls > _EXIT:
            log.critical("stalled")
            os._exit(1)
    time.sleep(_DRAIN_SECONDS)
    log.critical("drain_timed_out")
    os._exit(1)


def _serve(health: Health, host: str, port: int) -> None:
    class Probes(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            ready = health.ready and health.stalls < _NOT_READY and not health.stopping.is_set()
            answers = {"/livez": health.stalls < _NOT_LIVE, "/readyz": ready, "/metrics": True}
            good = answers.get(self.path)
            body = generate_latest() if self.path == "/metrics" else b"ok\n" if good else b"no\n"
            self.send_response(404 if good is None else 200 if good else 503)
            self.send_header("Content-Type", CONTENT_TYPE_LATEST)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            """Probes are not events."""

    try:
        server = ThreadingHTTPServer((host, port), Probes)
    except OSError as error:
        raise SetupError(f"--metrics-port {port} cannot be opened: {error.strerror}") from None
    threading.Thread(target=server.serve_forever, daemon=True).start()
    log.info("metrics_listening", port=server.server_address[1])
