"""One patient's findings on EoE, side by side. They are compared, and never fused."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from mucosa.libs.eoe.voting import Prediction
from mucosa.libs.eos.counting import Call, Count
from mucosa.libs.mrna.scoring import Score

Finding = Literal["EoE", "not EoE", "borderline", "no result"]


class Comparison(BaseModel, frozen=True):
    findings: dict[str, Finding]
    # None unless two or more have a result.
    agree: bool | None
    remarks: list[str]


def of_images(predictions: Sequence[Prediction], positive: str) -> Finding:
    """The disease is patchy: one image proves it, and only all of them rule it out."""
    labels = {each.label for each in predictions}
    return "EoE" if positive in labels else "not EoE" if labels and all(labels) else "no result"


def of_count(count: Count) -> Finding:
    findings: dict[Call | None, Finding] = {
        Call.ABOVE: "EoE",
        Call.BORDERLINE: "borderline",
        Call.BELOW: "not EoE",
    }
    return findings.get(count.call, "no result")


def of_score(score: Score, positive: str) -> Finding:
    if score.call is None:
        return "no result"
    return "borderline" if score.near_cutoff else "EoE" if score.call == positive else "not EoE"


def compare(findings: dict[str, Finding], faults: dict[str, list[str]]) -> Comparison:
    """`faults` has, for each method, why it failed in whole or in part."""
    results = {name: each for name, each in findings.items() if each != "no result"}
    agree = len(set(results.values())) == 1 if len(results) > 1 else None
    remarks = [
        f"The {name} {'is incomplete' if name in results else 'has no result'}: {reason}"
        for name, reasons in faults.items()
        for reason in reasons
    ]
    if agree is False:
        said = "; ".join(f"the {name} says {each}" for name, each in results.items())
        remarks.insert(0, f"They disagree: {said}")
    return Comparison(findings=findings, agree=agree, remarks=remarks)
