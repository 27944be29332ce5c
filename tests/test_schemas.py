"""The published schemas say what the code does."""

from importlib.resources import files
from typing import get_args

import orjson
import pytest
from fhir.resources.R4B import get_fhir_model_class
from jsonschema import Draft202012Validator

from radsect.current import copies
from radsect.errors import Reason
from radsect.formats import fhir, fhir_context
from radsect.kafka.routing import Router
from radsect.kafka.settings import KafkaSettings
from radsect.model import bundle
from radsect.report import REVIEW_REASONS, Outcome, Status
from radsect.sections import SECTIONS
from radsect.sentence import FLAGS
from radsect.services.sink import records
from radsect.services.sink.failures import Cause
from radsect_models import SHIPPED
from tests.hapi.drivers import DEFINITIONS
from tests.support import messages
from tests.support.messages import REPORT, oru
from tests.support.resources import ADDENDUM

BROKEN = b"PID|1||P1\rOBX|1|TX|||Lost its header."


def published(name):
    return orjson.loads((files("radsect_schemas") / name).read_bytes())


def schema(name):
    found = published(f"json/{name}.schema.json")
    Draft202012Validator.check_schema(found)
    return found


def errors(name, instance):
    return [error.message for error in Draft202012Validator(schema(name)).iter_errors(instance)]


def concepts(name, field):
    return {
        each["code"]: each[field] for each in published(f"fhir/CodeSystem-{name}.json")["concept"]
    }


def test_the_code_systems_hold_the_codes_lists():
    assert list(concepts("section", "display").items()) == list(SECTIONS.items())
    assert concepts("sentence-flag", "definition") == FLAGS
    assert concepts("review-reason", "definition") == REVIEW_REASONS


def test_every_definition_is_well_formed_and_every_url_in_use_is_defined():
    urls = set()
    for path in DEFINITIONS:
        kind, _, name = path.stem.partition("-")
        definition = get_fhir_model_class(kind).model_validate_json(path.read_bytes())
        assert str(definition.url) == f"{fhir.BASE}/{kind}/{name}"
        urls.add(str(definition.url))
    kinds = (f"{fhir.BASE}/StructureDefinition/", f"{fhir.BASE}/CodeSystem/")
    constants = [
        x for module in (fhir, fhir_context, copies, records) for x in vars(module).values()
    ]
    used = {value for value in constants if isinstance(value, str) and value.startswith(kinds)}
    assert fhir.PROFILE in used
    assert used <= urls


def test_the_json_schemas_hold_the_codes_lists():
    outcome = schema("outcome")
    line, sentence = outcome["properties"], outcome["$defs"]["sentence"]["properties"]
    assert line["outcome"]["enum"] == list(Outcome)
    assert line["status"]["enum"] == [*get_args(Status), None]
    assert line["review"]["items"]["enum"] == list(REVIEW_REASONS)
    assert sentence["sections"]["items"]["enum"] == list(SECTIONS)
    assert sentence["flags"]["items"]["enum"] == list(FLAGS)
    assert outcome["$defs"]["rejection"]["enum"] == list(Reason)
    assert schema("dead-letter-headers")["properties"]["radsect-reason"]["enum"] == list(Reason)
    assert schema("sink-dead-letter-headers")["properties"]["radsect-reason"]["enum"] == [
        *Cause,
        "resent",
        "erased",
    ]


@pytest.mark.parametrize(
    ("sent", "outcome"),
    [
        (oru(f"{REPORT}\n{ADDENDUM}"), "sectioned"),
        (oru("", status="X", f7="20260304"), "sectioned"),
        ("Lungs: Clear.", "sectioned"),
        (oru(f4="70551^MR BRAIN^C4"), "unsectioned"),
        (messages.message(messages.msh(f9="ADT^A01")), "skipped"),
        (oru("4.1", f4="K^Serum potassium", f24="LAB"), "skipped"),
        (BROKEN, "rejected"),
    ],
    ids=lambda value: value if value in list(Outcome) else "",
)
def test_each_json_line_fits_its_schema(engine, sent, outcome):
    line = orjson.loads(engine.render(engine.convert(sent)[0], "json"))
    assert line["outcome"] == outcome
    assert errors("outcome", line) == []
    assert set(line) == set(schema("outcome")["properties"])
    for sentence in line["sentences"]:
        assert set(sentence) == set(schema("outcome")["$defs"]["sentence"]["properties"])
    assert errors("outcome", line | {"reason": "whim"})


@pytest.mark.parametrize("padding", [0, 10_000])
def test_a_dead_letters_headers_fit_their_schema(engine, padding):
    settings = KafkaSettings()
    router = Router(settings, {settings.dead_letter_topic: 8000})
    (routed,) = router.route(BROKEN + b"." * padding, engine.convert(BROKEN), "radsect.oru:2:40")
    letters = routed.outputs
    headers = {name: value.decode() for name, value in letters[-1].headers}
    assert errors("dead-letter-headers", headers) == []
    assert set(headers) <= set(schema("dead-letter-headers")["properties"])
    assert errors("dead-letter-headers", headers | {"radsect-source": "radsect.oru"})


def test_the_shipped_manifest_fits_its_schema():
    manifest = orjson.loads((SHIPPED / bundle.MANIFEST).read_bytes())
    described = schema("manifest")["properties"]
    assert errors("manifest", manifest) == []
    assert set(described) == set(bundle.Manifest.model_fields)
    assert set(described["thresholds"]["properties"]) == set(bundle.Thresholds.model_fields)
    assert errors("manifest", manifest | {"files": {}})
