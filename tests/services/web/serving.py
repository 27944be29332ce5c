"""Starts `radsect serve`, and puts reports with known flags on its topic."""

import html
import re
from contextlib import closing
from urllib.parse import parse_qs, urlsplit

import httpx
import orjson

from radsect.formats import fhir
from radsect.kafka import clients
from radsect.report import Review
from radsect.sandbox import broker
from radsect.services.web.review.desk import place_in
from tests.support.histories import sent
from tests.support.running import eventually

UNSURE = ("low-confidence",)
EMBOLIC = ("low-confidence", "possible-embolism")
PASSWORD = "long enough to pass"

LIVER = "The liver is fatty."
LUNGS = "Both lungs are clear."
HEART = "The heart is enlarged."
EMBOLUS = "An embolus fills the left pulmonary artery."
WHOLE_BODY = "IMG^CT head neck chest abdomen pelvis"


class Server(httpx.Client):
    def __init__(self, start, *arguments, env=None, scheme="http", **client):
        self.port = broker.free_port()
        self.service = start("serve", "--port", self.port, *arguments, env=env).wait_until_ready()
        self.url = f"{scheme}://127.0.0.1:{self.port}"
        super().__init__(base_url=self.url, timeout=60, **client)

    def events(self, name):
        lines = map(orjson.loads, self.service.log().splitlines())
        return [line for line in lines if line["event"] == name]

    def queue_with(self, facility="", **counts):
        """The queue's page, once it has read the topics and shows these counts."""

        def settled():
            page = self.get("/queue", params={"facility": facility}).text
            shown = all(f'id="{name}">{count}<' in page for name, count in counts.items())
            return shown and "incomplete" not in page and page

        return eventually(settled)

    def page_with(self, address, text):
        return eventually(lambda: text in (page := self.get(address).text) and page)

    def form(self, address):
        """The hidden fields of the form there."""
        return dict(re.findall(r'type="hidden" name="(\w+)" value="(.*?)"', self.get(address).text))

    def decide(self, address, sections, **request):
        return self.post(address, data=self.form(address) | {"sections": sections}, **request)


def addresses(page):
    """Where the queue's rows lead, when no one else has them."""
    links = map(html.unescape, re.findall(r'data-step href="(.*?)"', page))
    return [place_in(parse_qs(urlsplit(link).query)["first"][0]).address for link in links]


def report(engine, sentences, facility="GENERAL", patient="P100", hour=1, review=(), **fields):
    """A result with the given flags and review reasons, however sure the model happens to be."""
    text = "FINDINGS:\n" + "\n".join(sentences)
    message = sent(hour, "F", text, f"{patient}^^^{facility}^MR", facility, **fields)
    (result,) = engine.convert(message)
    flags = list(sentences.values()) if isinstance(sentences, dict) else [UNSURE] * len(sentences)
    return result._replace(
        sentences=tuple(
            one._replace(flags=own) for one, own in zip(result.sentences, flags, strict=True)
        ),
        review=(*review, Review.LOW_CONFIDENCE) if any(flags) else review,
    )


def publish(topics, *results):
    topic = topics.settings.current_topic
    with closing(clients.producer(topics.settings)) as producer:
        deliveries = [
            producer.send(topic, fhir.diagnostic_report(result), result.report.id.encode())
            for result in results
        ]
        for delivery in deliveries:
            delivery.get(60)


def address(result, number=None):
    whole = f"/reports/{result.report.id}"
    return whole if number is None else f"{whole}/{result.sentences[number].start}"
