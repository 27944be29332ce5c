"""`radsect forward`: sends each change of a report to an MLLP receiver."""

import sys
import time
from contextlib import closing

from kafka.errors import KafkaError

from radsect.errors import SetupError
from radsect.kafka import clients
from radsect.process import health
from radsect.process.logs import log
from radsect.process.options import command
from radsect.services.forward import letters
from radsect.services.forward.forwarder import Forwarder
from radsect.services.forward.link import Link
from radsect.services.forward.settings import ForwardSettings

_CHECK_SECONDS = 1


@command(ForwardSettings)
def forward(settings: ForwardSettings) -> None:
    """Send structured reports over MLLP, waiting out the receiver's outages.

    The workers need --outbound. With --resend it exits 1 if any dead letter is still refused.
    """
    vitals = health.start(settings)
    with closing(Link(settings)) as link:
        forwarder = Forwarder(settings, link, vitals)
        if settings.resend:
            try:
                sys.exit(0 if _resend(settings, forwarder, vitals) else 1)
            except KafkaError as error:
                cause = clients.cause_of(error)
                raise SetupError(f"Kafka failed: {cause}; run this again") from None
        clients.keep_running(forwarder.session, vitals)
    log.info("forward_stopped")


def _resend(settings: ForwardSettings, forwarder: Forwarder, vitals: health.Health) -> bool:
    """Puts the letters back on the outbound topic, and works as a forwarder until each is tried."""
    with letters.postbox(settings) as postbox:
        wanted = letters.outstanding(settings)
        positions = set(wanted.values())
        for letter in letters.read(settings):
            if letter.position in positions:
                postbox.put_back(letter)
                vitals.progressed()
    checked_at = time.monotonic()

    def are_all_tried() -> bool:
        nonlocal checked_at
        if time.monotonic() - checked_at < _CHECK_SECONDS:
            return False
        is_done = positions.isdisjoint(letters.outstanding(settings).values())
        checked_at = time.monotonic()
        return is_done

    def session() -> None:
        forwarder.session(are_all_tried)
        vitals.stopping.set()

    if wanted:
        clients.keep_running(session, vitals)
    refused = wanted.keys() & letters.outstanding(settings).keys()
    log.info("resend_finished", letters=len(wanted), outstanding=len(refused))
    return not refused
