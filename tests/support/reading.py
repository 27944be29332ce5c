"""Reads messages as far as their reports' fields and text."""

from functools import cache

from radsect.hl7 import envelope
from radsect.model import bundle
from radsect.model.reader import Reader
from radsect.oru import reports
from radsect.pipeline import Pipeline
from radsect.report import Report
from radsect.site import Site
from tests.support.messages import message, msh, obr, pid


def _site(settings):
    return Site(**{"timezone": "America/New_York"} | settings)


@cache
def _model():
    return Reader(bundle.load())


def read(data, **site):
    return [found for one in envelope.split(data) for found in reports.read(one, _site(site))]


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
    done = Pipeline(_model(), _site(site)).process(list(envelope.split(data)))
    return [one.reason or one.report.text for results in done for one in results]
