"""Puts the routes together, and runs them beside the thread that follows Kafka."""

import socket
from concurrent.futures import ThreadPoolExecutor

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.routing import BaseRoute, Mount
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from radsect.errors import SetupError
from radsect.process import collector, health
from radsect.process.logs import log
from radsect.process.tls import is_loopback
from radsect.services.web import answers, api, paste, users
from radsect.services.web.conversion import MOST_CONNECTIONS, Converter
from radsect.services.web.guard import Guard
from radsect.services.web.review import routes as review
from radsect.services.web.review.follower import Follower
from radsect.services.web.settings import ServeSettings


def run(settings: ServeSettings) -> None:
    vitals = health.start(settings)
    follower = Follower(settings, vitals.stopping) if settings.brokers else None
    config = _config(_application(settings, follower), settings)
    listener = _listen(settings.host, settings.port)
    collector.settle()
    if not (config.is_ssl or is_loopback(settings.host)):
        log.warning("no_tls", advice="set --tls-certificate, or put a TLS proxy in front")
    if not all(users.is_hash(one.get_secret_value()) for one in settings.passwords.values()):
        log.warning("passwords_not_hashed", advice="run `radsect passwords FILE`")
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    url = f"{'https' if config.is_ssl else 'http'}://{host}:{listener.getsockname()[1]}/"
    log.info("serve_listening", url=url, review_queue=follower is not None)
    # Converting needs no Kafka, so readiness does not wait for it.
    vitals.ready = True
    with ThreadPoolExecutor(1) as background:
        following = background.submit(follower.run) if follower else None
        try:
            _Server(config, vitals).run([listener])
        finally:
            vitals.stopping.set()
    if follower and following:
        follower.cache.close()
        following.result()
    log.info("serve_stopped")


def _application(settings: ServeSettings, follower: Follower | None) -> ASGIApp:
    converter = Converter(settings)
    routes: list[BaseRoute] = [
        *api.routes(converter),
        paste.route(converter),
        *review.routes(settings, follower),
        Mount("/static", StaticFiles(packages=[("radsect.services.web", "static")])),
    ]
    handlers = {HTTPException: answers.refusal, Exception: answers.failure}
    return Guard(Starlette(routes=routes, exception_handlers=handlers), settings)


def _config(application: ASGIApp, settings: ServeSettings) -> uvicorn.Config:
    tls = settings.listener_tls()
    return uvicorn.Config(
        application,
        ssl_context_factory=(lambda *_: tls) if tls else None,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        limit_concurrency=MOST_CONNECTIONS,
        timeout_graceful_shutdown=15,
    )


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise SetupError(
            f"--host {host} --port {port} cannot be opened: {error.strerror}"
        ) from None
    # Connections inherit this. Without it, a body waits 40 ms for its headers' acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class _Server(uvicorn.Server):
    """Ties liveness to the event loop, and stops when the rest of the process does."""

    def __init__(self, config: uvicorn.Config, vitals: health.Health) -> None:
        super().__init__(config)
        self._health = vitals

    async def on_tick(self, counter: int) -> bool:
        self._health.progressed()
        if await super().on_tick(counter):
            self._health.stopping.set()
        self._health.ready = not self._health.stopping.is_set()
        return not self._health.ready
