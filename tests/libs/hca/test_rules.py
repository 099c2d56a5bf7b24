import pytest
from hypothesis import given
from hypothesis import strategies as st

from mucosa.libs.hca.card import HcaCard, HcaTrainedOn
from mucosa.libs.hca.rules import Outcome, decide
from mucosa.libs.hca.specimen import SpecimenResult
from mucosa.libs.status import Status

PRESENT = Outcome.PRESENT
ABSENT = Outcome.ABSENT
DOUBT = Outcome.DOUBT
readings = st.lists(st.sampled_from([None, 1, 2, 3, 4, 5]), max_size=12)
rule_sets = st.sampled_from(["safe", "paper"])


def outcome(scores, top3=0.1, best=0.2, status=Status.OK, infants=9, **options):
    result = SpecimenResult.model_construct(
        status=status, top3_score=top3, best_score=best, sets=len(scores)
    )
    card = HcaCard(trained_on=HcaTrainedOn.model_construct(infants=infants))
    return decide(scores, result, card, **options)


@pytest.mark.parametrize(
    ("scores", "top3", "expert", "expected"),
    [
        ([5, 1, 1], 0.1, True, PRESENT),
        ([4, 4, 4], 0.9, True, ABSENT),
        ([5, 1, 5], 0.1, False, PRESENT),
        ([5, 1, 1], 0.59, False, ABSENT),
        ([5, 1, 1], 0.6, False, DOUBT),
        ([1, 1, 1], 0.6, False, DOUBT),
    ],
)
def test_the_papers_rules(scores, top3, expert, expected):
    assert outcome(scores, top3, expert=expert, rules="paper") == expected


@pytest.mark.parametrize(
    ("scores", "overrides", "for_expert", "for_others"),
    [
        ([1, 2, 1], {}, ABSENT, ABSENT),
        ([5, 1, 1], {"top3": 0.4, "best": 0.45}, PRESENT, DOUBT),
        ([1, 3, 1], {}, DOUBT, DOUBT),
        ([1, None, 1], {}, DOUBT, DOUBT),
        ([1, 1, 1], {"best": 0.5}, DOUBT, DOUBT),
        ([1, 1, 1], {"infants": 0}, ABSENT, DOUBT),
        ([], {}, DOUBT, DOUBT),
    ],
)
def test_the_default_rules(scores, overrides, for_expert, for_others):
    assert outcome(scores, expert=True, **overrides) == for_expert
    assert outcome(scores, expert=False, **overrides) == for_others


@given(readings, st.sampled_from([Status.INCOMPLETE, Status.INADEQUATE]), st.booleans(), rule_sets)
def test_a_failure_is_never_absent_and_never_hides_a_cell(scores, status, expert, rules):
    when_ok = outcome(scores, expert=expert, rules=rules)
    expected = PRESENT if when_ok == PRESENT else DOUBT
    assert outcome(scores, status=status, expert=expert, rules=rules) == expected


def test_a_score_off_the_scale_is_refused():
    with pytest.raises(ValueError, match="from 1 to 5"):
        outcome([0], expert=True)
