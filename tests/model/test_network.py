import subprocess
import sys

import pytest

import radsect
from radsect.model import network, vectors
from radsect_training.data import voices
from tests.support.running import run


def test_ever_new_words_neither_grow_the_table_nor_change_a_result(monkeypatch):
    monkeypatch.setattr(vectors, "_MOST_WORDS", 300)
    engine = radsect.Engine()
    lexicon = engine._pipeline.model._networks._vectors._lexicon
    report = "Lungs: A calcified granuloma lies in the lingula. No embolus."
    expected = engine.convert(report)
    for batch in range(20):
        words = ["".join(chr(97 + int(digit)) for digit in f"{batch}{n:03}") for n in range(200)]
        engine.convert(" ".join(words))
        assert len(lexicon.tokens) < 600
        assert engine.convert(report) == expected


def test_long_reports_give_the_same_results_in_parts(engine, monkeypatch):
    texts = [report.text for report in voices.held_out_reports()[:20]]
    texts = ["FINDINGS:", "\n".join(texts), *texts]
    whole = list(engine.convert_many(texts))
    monkeypatch.setattr(network, "_MOST_CHARACTERS", 1000)
    monkeypatch.setattr(network, "_MOST_PLACES", 50)
    monkeypatch.setattr(network, "_MOST_SUSPECTS", 3)
    assert list(engine.convert_many(texts)) == whole


@pytest.mark.slow
def test_onnxruntime_leaves_no_telemetry_behind(tmp_path):
    program = "import radsect; radsect.convert('No clot.')"
    subprocess.run([sys.executable, "-c", program], env={"HOME": str(tmp_path)}, check=True)
    assert not list(tmp_path.rglob("*"))


def test_the_command_does_not_import_torch_where_it_is_installed():
    done = run("convert", stdin=b"No clot.", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert b"spacy" in done.stderr
    assert b"torch._C" not in done.stderr
