import subprocess
import sys

import numpy as np
import pytest

from radsect.model import bundle, decisions, network
from radsect.model.bundle import Thresholds
from radsect_training.data import labelled, voices
from tests.support.running import run


def test_ever_new_words_neither_grow_the_table_nor_change_a_score(monkeypatch):
    monkeypatch.setattr(network, "_MOST_WORDS", 300)
    scorer = network.Model(bundle.load())
    report = [("A calcified granuloma lies in the lingula.", "Lungs")]
    expected = scorer.score([report])
    for batch in range(20):
        words = ["".join(chr(97 + int(digit)) for digit in f"{batch}{n:03}") for n in range(200)]
        scorer.score([[(" ".join(words), "")]])
        assert len(scorer._lexicon.tokens) < 600
        assert np.array_equal(scorer.score([report]), expected)


def test_a_long_report_scores_the_same_in_parts(monkeypatch):
    scorer = network.Model(bundle.load())
    reports = labelled.for_model(report.sentences for report in voices.held_out_reports()[:20])
    reports = [[], [sentence for report in reports for sentence in report], *reports]
    whole = scorer.score(reports)
    monkeypatch.setattr(network, "_MOST_TOKENS", 200)
    assert np.array_equal(scorer.score(reports), whole)


def test_a_possible_embolus_joins_pulmonary_arteries_and_is_flagged():
    scores = np.full((1, decisions.COLUMNS), -9, np.float32)
    lungs = decisions.SLUGS.index("lungs-airways")
    scores[0, [lungs, decisions.MEMBER.start + lungs]] = 9
    scores[0, decisions.EMBOLISM] = -1
    ((filed, _, flags),) = decisions.decide(scores, Thresholds(embolism=0.1))
    assert filed == ("lungs-airways", "pulmonary-arteries")
    assert flags == ("low-confidence", "possible-embolism")


@pytest.mark.slow
def test_onnxruntime_leaves_no_telemetry_behind(tmp_path):
    program = "import radsect; radsect.convert('No clot.')"
    subprocess.run([sys.executable, "-c", program], env={"HOME": str(tmp_path)}, check=True)
    assert not list(tmp_path.rglob("*"))


def test_the_command_does_not_import_torch_where_it_is_installed():
    done = run("convert", stdin=b"No clot.", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert b"spacy" in done.stderr
    assert b"torch._C" not in done.stderr
