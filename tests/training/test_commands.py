"""`train`, `evaluate` and `export`, as a site uses them."""

import csv
import random

import orjson
import pytest

import radsect
from radsect.exam import CHEST_CT
from radsect.model import bundle
from radsect.sections import SECTIONS
from radsect.sentence import Assertion
from radsect_training.data import labelled, voices
from radsect_training.data.labelled import Label
from tests.support import running
from tests.support.messages import oru

# This site files sternal wires with its devices, and the shipped model with the bones.
WIRES = [
    f"{what} {how}."
    for what in (
        "Sternotomy wires",
        "Median sternotomy wires",
        "The sternal wires",
        "Sternal cerclages",
    )
    for how in ("are intact", "are in place", "are noted", "are present", "are unchanged")
]
# It has no heading for the heart.
HEADINGS = SECTIONS | {"mediastinum-nodes": "Mediastinum", "cardiovascular": "Mediastinum"}
UNSEEN = "FINDINGS: Wires from an earlier sternotomy remain aligned."


def headed_reports(count):
    rng = random.Random(0)
    names = ("us-community", "uk-district", "pakistani")
    drafts = [draft for name in names for draft in voices.read(f"chest/{name}")]
    for draft in drafts[:count]:
        found = [x for x in voices.as_report("", draft).sentences if x.sections]
        found = [x for x in found if x.sections != ("other",) and "stern" not in x.text.lower()]
        lines = [f"{HEADINGS[x.sections[0]].upper()}: {x.text}" for x in found]
        lines += [f"Gadgets: {rng.choice(WIRES)}", "Whatnots: Nothing to add."]
        yield "\n".join(["FINDINGS:", *lines])


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A candidate, from reports that arrive as HL7, CSV, JSON Lines and text."""
    folder = tmp_path_factory.mktemp("site")
    (reports := folder / "reports").mkdir()
    texts = list(headed_reports(100))
    hl7 = [oru(text, f"A{n}", patient=f"P{n}") for n, text in enumerate(texts[:40])]
    (reports / "feed.hl7").write_bytes(b"\r".join(hl7))
    with (reports / "export.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("id", "text"), *enumerate(texts[40:70])])
    rows = [orjson.dumps({"text": text}) for text in texts[70:99]]
    (reports / "rows.jsonl").write_bytes(b"\n".join(rows))
    (reports / "one.txt").write_text(texts[99])
    arguments = ["train", reports, "--heading-sections", "Gadgets=lines-tubes", "--epochs", 5]
    done = running.run(*arguments, "--out", folder / "candidate")
    assert done.returncode == 0, done.stderr
    return folder, arguments, done.stdout.decode()


def test_train_lists_unmapped_headings_and_warns_of_patient_text(trained):
    _, _, output = trained
    assert "100 headed reports" in output
    assert "'Whatnots': 100 sentences" in output
    assert "No heading names Cardiovascular, and 'Mediastinum' holds" in output
    assert "can hold some of it" in output


def test_a_site_teaches_a_convention_that_the_shipped_model_does_not_follow(trained, engine):
    folder, _, _ = trained
    done = running.run("export", folder / "candidate", "--out", folder / "v2", "--version", "2")
    assert done.returncode == 0, done.stdout

    (before,), (after,) = (
        engine.convert(UNSEEN),
        radsect.Engine(model=folder / "v2").convert(UNSEEN),
    )
    assert before.sentences[0].sections[0] == "soft-tissues-bones"
    assert after.sentences[0].sections[0] == "lines-tubes"
    assert after.model.version == "2"
    assert {path.name for path in (folder / "v2").iterdir()} == {
        path.name for path in bundle.SHIPPED.iterdir()
    }
    (heart,) = radsect.Engine(model=folder / "v2").convert("FINDINGS: The heart is enlarged.")
    assert heart.sentences[0].sections == ("cardiovascular",)


def test_the_same_seed_gives_the_same_model(trained):
    folder, arguments, _ = trained
    assert running.run(*arguments, "--out", folder / "again").returncode == 0
    assert bundle.load(folder / "again").identity == bundle.load(folder / "candidate").identity


def test_export_refuses_a_model_that_is_worse_on_the_sites_reports_unless_forced(trained, tmp_path):
    folder, _, _ = trained
    bundle.load().save(tmp_path / "old")
    (tmp_path / "old/held-out.jsonl").write_bytes(
        (folder / "candidate/held-out.jsonl").read_bytes()
    )
    line = ["export", tmp_path / "old", "--model", folder / "candidate", "--version", "3"]

    refused = running.run(*line, "--out", tmp_path / "out")
    assert refused.returncode == 1
    assert b"WORSE modified on the site's" in refused.stdout
    assert b"from lines-tubes to soft-tissues-bones" in refused.stdout
    assert not (tmp_path / "out").exists()
    assert running.run(*line, "--out", tmp_path / "out", "--force").returncode == 0


@pytest.mark.slow
def test_export_refuses_a_model_that_loses_embolism_recall(tmp_path):
    shipped = bundle.load()
    deaf = shipped.manifest.thresholds.model_copy(update={"caution": -8.0})
    bundle.seal(shipped.files, "deaf", deaf, {}).save(tmp_path / "deaf")
    (tmp_path / "deaf/held-out.jsonl").touch()
    done = running.run("export", tmp_path / "deaf", "--out", tmp_path / "out", "--version", "4")
    assert done.returncode == 1
    assert b"WORSE emboli called" in done.stdout


@pytest.mark.slow
def test_train_refuses_reports_without_headings(tmp_path):
    (tmp_path / "prose.txt").write_text("No embolus. The lungs are clear.")
    done = running.run("train", tmp_path / "prose.txt", "--out", tmp_path / "out")
    assert done.returncode == 2
    assert b"anatomical headings" in done.stderr


def test_evaluate_gives_scores_errors_and_a_page_in_which_markup_is_text(tmp_path):
    labels = [
        Label("No pulmonary embolism.", ("pulmonary-arteries",), assertion=Assertion.ABSENT),
        Label("The liver is <b>fatty</b>.", ("pleura",)),
    ]
    labelled.write(
        tmp_path / "gold.jsonl",
        [
            labelled.LabelledReport(
                "r1", " ".join(x.text for x in labels), labels, CHEST_CT, "present"
            )
        ],
    )
    done = running.run("evaluate", tmp_path / "gold.jsonl", "--html", tmp_path / "page.html")
    output, page = done.stdout.decode(), (tmp_path / "page.html").read_text()
    assert "modified         50.0% (1/2;" in output
    assert "embolism recall  100.0% (1/1;" in output
    assert "status           0.0% (0/1;" in output
    assert "r1: pleura -> upper-abdomen" in output
    assert "&lt;b&gt;fatty" in page
    assert all(part in page for part in ("Confusion matrix", "Reliability", "against coverage"))


def test_evaluate_names_the_line_of_a_bad_label(tmp_path):
    record = {"text": "x", "sentences": [{"text": "x", "sections": ["kidneys"]}]}
    (tmp_path / "gold.jsonl").write_bytes(b"\n" + orjson.dumps(record))
    done = running.run("evaluate", tmp_path / "gold.jsonl")
    assert done.returncode == 2
    assert b"line 2: sentences.0.sections" in done.stderr


@pytest.mark.slow
def test_the_corpus_check_finds_a_reworded_copy_and_nothing_else(tmp_path):
    own = next(
        x for r in voices.read("chest/us-academic") for x in r.labels if x.text.count(" ") > 20
    )
    copy = own._replace(text=own.text.upper().replace(" ", " also ", 1))
    fresh = Label(
        "Seven quite different words follow one another here for no good reason.", ("other",)
    )
    for label, status in ((copy, 1), (fresh, 0)):
        labelled.write(tmp_path / "gold.jsonl", [labelled.LabelledReport("r", label.text, [label])])
        assert (
            running.run("evaluate", "--check-corpus", tmp_path / "gold.jsonl").returncode == status
        )
