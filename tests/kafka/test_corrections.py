from importlib.resources import files

import jsonschema
import orjson
import pytest

from radsect.errors import SetupError
from radsect.kafka import corrections
from radsect.sections import SECTIONS
from tests.support.messages import oru

SCHEMA = orjson.loads((files("radsect_schemas") / "json/correction.schema.json").read_bytes())


@pytest.fixture
def result(engine):
    return engine.convert(oru())[0]


def test_the_latest_record_for_each_sentence_is_read(topics, result):
    first, second, withdrawn, revised = (
        corrections.of(result, number, (slug,), "first")
        for number, slug in [(0, "other"), (1, "pleura"), (2, "other"), (0, "cardiovascular")]
    )
    for correction in (first, second, withdrawn, revised):
        corrections.write(topics.settings, correction)
    topics.send([None], withdrawn.key.encode(), topics.settings.corrections_topic)
    assert corrections.read_all(topics.settings) == [second, revised]


def test_a_record_follows_the_schema_and_its_key_is_only_a_place(topics, result):
    corrections.write(topics.settings, corrections.of(result, 0, ("pleura",), "first"))
    (record,) = topics.read(topics.settings.corrections_topic)
    jsonschema.validate(record.json(), SCHEMA)
    status = corrections.StatusCorrection.model_fields
    assert record.json().keys() | status.keys() == SCHEMA["properties"].keys()
    assert SCHEMA["$defs"]["sections"]["items"]["enum"] == list(SECTIONS)
    assert record.key == f"{result.report.id}:{result.sentences[0].start}-{result.sentences[0].end}"


def test_training_takes_only_the_last_of_a_moved_sentences_records(result):
    early, other = (corrections.of(result, number, ("pleura",), "first") for number in (1, 2))
    late = early.model_copy(update={"start": 999, "before": "Reworded.", "sections": ("other",)})
    twin = early.model_copy(update={"start": 500, "before": "A cyst.", "after": "A stone."})
    assert corrections.standing([early, other, twin, late]) == [other, twin, late]


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (b'{"format": 3, "text": "embolus"}', "has format 3, and this radsect reads up to 2"),
        (b'{"format": 1, "text": "embolus"}', "is not a correction"),
        (b"embolus", "is not a correction"),
    ],
)
def test_a_record_that_cannot_be_read_is_refused_until_it_is_deleted(topics, value, cause):
    topic = topics.settings.corrections_topic
    topics.send([value], b"key", topic)
    with pytest.raises(SetupError, match=rf"{topic}:\d:0 {cause}") as refusal:
        corrections.read_all(topics.settings)
    assert "embolus" not in str(refusal.value)
    topics.send([None], b"key", topic)
    assert corrections.read_all(topics.settings) == []


def test_a_record_of_format_1_opens_whole(topics, released):
    program = (
        "import radsect; from radsect.edges import corrections\n"
        "(result,) = radsect.convert('FINDINGS: A cyst. Liver: It is fatty. No clot.')\n"
        "print(corrections.of(result, 1, ('pleura',), 'first').model_dump_json())"
    )
    stored = released.python("-c", program)
    topics.send([stored.strip()], b"key", topics.settings.corrections_topic)
    (read,) = corrections.read_all(topics.settings)
    assert orjson.loads(read.model_dump_json()) == orjson.loads(stored) | {"exam": "chest-ct"}
