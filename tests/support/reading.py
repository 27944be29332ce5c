"""Reads messages as far as the reader takes them, without the model."""

from radsect.hl7 import envelope
from radsect.oru import reports
from radsect.report import Report
from radsect.site import Site
from radsect.text import headings, parts
from tests.support.messages import message, msh, obr, pid

recognise = headings.recogniser({})


def read(data, **site):
    site = Site(**{"timezone": "America/New_York"} | site)
    return [found for one in envelope.split(data) for found in reports.read(one, site)]


def exam(*segments, **obr_fields):
    """One exam's message, with the segments under its OBR."""
    return message(msh(), pid(), obr(**obr_fields), *segments)


def report(data, **site):
    (found,) = read(data, **site)
    assert isinstance(found, Report), found
    return found


def text(*segments):
    return report(exam(*segments)).text


def fates(data, **site):
    """Each report's text, or the reason that it has none."""
    return [one.text if isinstance(one, Report) else one.reason for one in read(data, **site)]


def layout(data):
    """The sentences that go to the model, and the conclusion."""
    found = parts.lay_out(report(data), recognise)
    return [passage.text for passage in found.passages], found.conclusion
