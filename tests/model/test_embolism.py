"""The rule that combines assertions, apart from the model that makes them."""

import pytest

from radsect.model import embolism
from radsect.sentence import Assertion, Flag, Role, Sentence


def sentence(role, chances, rank=0):
    flags = (Flag.UNSIGNED,) if role == "unsigned" else ()
    assertions = tuple(chances.get(one, 0.0) for one in Assertion)
    own = Role.FINDINGS if flags else Role(role)
    return Sentence("x", 0, 1, (), 1.0, flags, role=own, rank=rank, assertions=assertions)


def verdict(claims):
    pairs = [claim.split("=") for claim in claims.split()]
    return embolism.verdict(
        [sentence(role, {said: 1.0}, rank) for rank, (role, said) in enumerate(pairs)]
    )


@pytest.mark.parametrize(
    ("claims", "status"),
    [
        ("", "not-mentioned"),
        ("findings=absent impression=absent", "absent"),
        ("findings=partly-absent findings=acute", "present"),
        ("findings=absent findings=chronic", "chronic"),
        ("findings=chronic findings=acute", "present"),
        ("findings=present impression=chronic", "chronic"),
        ("findings=possible impression=acute", "present"),
        ("findings=not-excluded impression=absent", "absent"),
        ("technique=not-excluded", "indeterminate"),
        ("findings=possible findings=retracted", "absent"),
        ("findings=acute findings=possible findings=retracted", "present"),
        ("note=acute", "present"),
        ("findings=acute addendum=retracted", "absent"),
        ("findings=acute addendum=partly-absent", "present"),
        ("findings=absent addendum=acute addendum=absent", "absent"),
        ("findings=absent impression=acute addendum=acute", "present"),
    ],
)
def test_parts_that_agree_or_correct_each_other(claims, status):
    assert (verdict(claims).status, verdict(claims).review) == (status, ())


@pytest.mark.parametrize(
    ("claims", "status"),
    [
        ("findings=absent impression=acute", "indeterminate"),
        ("findings=acute impression=absent", "indeterminate"),
        ("findings=absent impression=absent note=acute", "indeterminate"),
        ("findings=absent impression=absent attestation=acute", "present"),
        ("findings=acute attestation=absent", "absent"),
        ("findings=absent findings=acute", "present"),
        ("findings=absent unsigned=acute", "indeterminate"),
        ("findings=acute unsigned=absent", "indeterminate"),
    ],
)
def test_parts_that_disagree_ask_for_review(claims, status):
    assert (verdict(claims).status, verdict(claims).review) == (status, ("embolism-conflict",))


@pytest.mark.parametrize("other", ["absent", "nothing"])
@pytest.mark.parametrize("chance", [0.3, 0.55])
def test_a_torn_model_says_indeterminate(other, chance):
    found = embolism.verdict([sentence("findings", {"acute": chance, other: 1 - chance})])
    assert (found.status, found.review) == ("indeterminate", ("embolism-unsure",))
    assert found.confidence <= 0.5


def test_text_that_cannot_be_read_is_not_silently_negative(engine):
    (result,) = engine.convert("FINDINGS: Beidseits zeigen sich frische Gerinnsel im Unterlappen.")
    assert result.embolism in ("present", "indeterminate") or "embolism-unsure" in result.review
