"""Starts `radsect serve`, and puts reports with known flags on its topic."""

import re

import httpx
import orjson

from radsect.formats import fhir
from radsect.sandbox import broker
from tests.support.messages import oru
from tests.support.running import eventually

UNSURE = ("low-confidence",)
EMBOLIC = ("low-confidence", "possible-embolism")


class Server(httpx.Client):
    def __init__(self, start, *arguments, env=None, scheme="http", **client):
        self.port = broker.free_port()
        self.service = start("serve", "--port", self.port, *arguments, env=env).wait_until_ready()
        self.url = f"{scheme}://127.0.0.1:{self.port}"
        super().__init__(base_url=self.url, timeout=60, **client)

    def events(self, name):
        lines = map(orjson.loads, self.service.log().splitlines())
        return [line for line in lines if line["event"] == name]

    def queue_with(self, **counts):
        """The queue's page, once it has read the topics and shows these counts."""

        def settled():
            page = self.get("/queue").text
            shown = all(f'id="{name}">{count}<' in page for name, count in counts.items())
            return shown and "incomplete" not in page and page

        return eventually(settled)

    def decide(self, address, sections, **request):
        version = re.search(r'name="version" value="(.*?)"', self.get(address).text)[1]
        return self.post(address, data={"version": version, "sections": sections}, **request)


def addresses(page):
    return re.findall(r'data-step href="(.*?)"', page)


def report(engine, sentences, **fields):
    """A result whose sentences have the given flags, however sure the model happens to be."""
    (result,) = engine.convert(oru("FINDINGS:\n" + "\n".join(sentences), **fields))
    pairs = zip(result.sentences, sentences.values(), strict=True)
    return result._replace(sentences=tuple(one._replace(flags=flags) for one, flags in pairs))


def publish(topics, *results):
    for result in results:
        key = result.report.id.encode()
        topics.send([fhir.diagnostic_report(result)], key, topics.settings.reports_topic)


def address(result, number):
    return f"/reports/{result.report.id}/{result.sentences[number].start}"
