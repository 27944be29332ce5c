"""A bundle that a site trained on 0.1.0."""

import shutil

import orjson

import radsect
from radsect.model import bundle
from tests.support.histories import CLOT, POSITIVE
from tests.support.messages import oru

HEAD = "FINDINGS:\nNo intracranial haemorrhage.\nThe mastoid air cells are clear."


def test_it_files_the_chest_and_the_shipped_model_supplies_the_rest(released):
    old = radsect.Engine(model=released.model)
    chest, head = old.convert_many([oru(POSITIVE), oru(HEAD, f4="^CT head")])
    assert (chest.model.version, chest.embolism) == ("1.0.0", "present")
    assert [(one.text, one.sections) for one in chest.sentences[:3]] == [
        (CLOT, ("pulmonary-arteries",)),
        ("The lungs are clear.", ("lungs-airways",)),
        ("No pleural effusion.", ("pleura",)),
    ]
    assert list(head.by_section()) == ["brain", "sinuses-mastoids"]


def test_its_own_thresholds_decide_the_chests_sections(released, tmp_path):
    manifest = orjson.loads((released.model / bundle.MANIFEST).read_bytes())
    manifest["thresholds"]["second_section"] = 0.0
    manifest["sha256"] = bundle._fingerprint(manifest)
    folder = shutil.copytree(released.model, tmp_path / "site")
    (folder / bundle.MANIFEST).write_bytes(orjson.dumps(manifest))
    (result,) = radsect.Engine(model=folder).convert(oru("FINDINGS:\nThe lungs are clear."))
    assert set(result.sentences[0].sections) == set(bundle.SECTIONS[1])
