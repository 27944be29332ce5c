"""`radsect mllp`: takes HL7 over MLLP, and acknowledges it once Kafka has it."""

import asyncio

from radsect.errors import SetupError
from radsect.kafka import clients
from radsect.process import collector, health
from radsect.process.logs import log
from radsect.process.options import command
from radsect.services.gateway.listener import Listener
from radsect.services.gateway.settings import GatewaySettings
from radsect.services.gateway.writer import Writer

_SWEEP_SECONDS = 0.1


@command(GatewaySettings)
def mllp(settings: GatewaySettings) -> None:
    """Write MLLP messages to the input topic. SIGTERM answers those in hand, then stops."""
    vitals = health.start(settings)
    collector.settle()
    asyncio.run(_serve(settings, vitals))
    log.info("gateway_stopped")


async def _serve(settings: GatewaySettings, vitals: health.Health) -> None:
    writer = Writer(settings, vitals)
    listener = Listener(settings, writer, vitals)
    try:
        server = await asyncio.start_server(
            listener.serve, settings.host, settings.port, backlog=settings.max_connections
        )
    except OSError as error:
        place = f"--host {settings.host} --port {settings.port}"
        raise SetupError(f"{place} cannot be opened: {error.strerror}") from None
    port = server.sockets[0].getsockname()[1]
    log.info("gateway_listening", host=settings.host, port=port, tls=bool(settings.tls_certificate))
    sessions = asyncio.create_task(asyncio.to_thread(clients.keep_running, writer.session, vitals))
    while not (vitals.stopping.is_set() or sessions.done()):
        listener.sweep()
        await asyncio.sleep(_SWEEP_SECONDS)
    vitals.stopping.set()
    vitals.ready = False
    server.close()
    while listener.connections:
        listener.sweep()
        await asyncio.sleep(_SWEEP_SECONDS)
    try:
        await sessions
    finally:
        writer.close()
