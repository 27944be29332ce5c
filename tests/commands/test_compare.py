import orjson
import pytest

from radsect.commands.compare import Kind, changes
from radsect.model import bundle
from tests.support import running
from tests.support.messages import oru

ARTERIES = "pulmonary-arteries"


@pytest.fixture(scope="module")
def wary(tmp_path_factory):
    """The shipped networks, with thresholds that see an embolus wherever one is spoken of."""
    shipped, folder = bundle.load(), tmp_path_factory.mktemp("wary")
    thresholds = shipped.manifest.thresholds.model_copy(update={"caution": 50.0})
    bundle.seal(shipped.files, "wary", thresholds, {}).save(folder)
    return folder


def test_changes_are_listed_with_their_source_and_made_safe_for_a_terminal(wary):
    text = "FINDINGS:\nNo pulmonary embolism \x1b[2J."
    done = running.run("compare", wary, "shipped", stdin=oru(text))
    assert done.returncode == 0
    assert done.stdout.decode().strip().split("\n") == [
        "== Changes embolism status: 1 ==",
        "No pulmonary embolism \ufffd[2J.",
        "  present -> absent",
        "  standard input, message 1 (A100)",
    ]
    assert b"1 reports, 1 sentences" in done.stderr


def test_pulmonary_arteries_come_first_and_a_rejection_is_not_silent(tmp_path):
    shipped = bundle.load()
    thresholds = shipped.manifest.thresholds.model_copy(update={"second_section": 0.0})
    bundle.seal(shipped.files, "everywhere", thresholds, {}).save(tmp_path / "model")
    (tmp_path / "a.hl7").write_bytes(oru())
    (tmp_path / "b.txt").write_bytes(b"")
    paths = (tmp_path / "a.hl7", tmp_path / "b.txt")
    done = running.run("compare", "shipped", tmp_path / "model", *paths, "--format", "json")
    listed = [orjson.loads(line)["change"] for line in done.stdout.splitlines()]
    assert listed == ["joins-pulmonary-arteries"] * 2 + ["changes-other-sections"]
    assert (done.returncode, b"b.txt: empty" in done.stderr) == (1, True)


def test_a_dropped_sentence_is_a_change_and_a_new_order_is_not(engine):
    (result,) = engine.convert(oru())
    embolus, lungs, *_ = result.sentences
    both = lungs._replace(sections=("lungs-airways", "pleura"))
    first = result._replace(sentences=(embolus, both))
    second = result._replace(sentences=(both._replace(sections=both.sections[::-1]),))
    assert [(c.kind, c.b) for c in changes(first, second)] == [(Kind.LEAVES_PULMONARY_ARTERIES, ())]
