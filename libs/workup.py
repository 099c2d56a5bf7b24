"""Compares one patient's findings on EoE side by side, and never fuses them."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from mucosa.libs.eoe.voting import Prediction
from mucosa.libs.eos.counting import Call, Count
from mucosa.libs.mrna.scoring import Score

Finding = Literal["EoE", "not EoE", "borderline", "no result"]


class Comparison(BaseModel, frozen=True):
    """Holds each method's finding, whether they agree, and remarks on disagreement or failure."""

    findings: dict[str, Finding]
    # This is None unless two or more methods have a result.
    agree: bool | None
    remarks: list[str]


def of_images(predictions: Sequence[Prediction], positive: str) -> Finding:
    """Returns the classifier's finding from a patient's images.

    The disease is patchy: one image proves it, and only all of them together rule it out.
    """
    labels = {prediction.label for prediction in predictions}
    if positive in labels:
        return "EoE"
    return "not EoE" if labels and all(labels) else "no result"


def of_count(count: Count) -> Finding:
    """Returns the finding that an eosinophil count supports."""
    findings: dict[Call | None, Finding] = {
        Call.ABOVE: "EoE",
        Call.BORDERLINE: "borderline",
        Call.BELOW: "not EoE",
    }
    return findings.get(count.call, "no result")


def of_score(score: Score, positive: str) -> Finding:
    """Returns the finding that an mRNA score supports."""
    if score.call is None:
        return "no result"
    if score.near_cutoff:
        return "borderline"
    return "EoE" if score.call == positive else "not EoE"


def compare(findings: dict[str, Finding], faults: dict[str, list[str]]) -> Comparison:
    """Returns the methods' findings, with whether they agree.

    `faults` says, for each method, why it failed in whole or in part.
    """
    results = {name: finding for name, finding in findings.items() if finding != "no result"}
    agree = len(set(results.values())) == 1 if len(results) > 1 else None
    remarks = [
        f"The {name} {'is incomplete' if name in results else 'has no result'}: {reason}"
        for name, reasons in faults.items()
        for reason in reasons
    ]
    if agree is False:
        said = "; ".join(f"the {name} says {finding}" for name, finding in results.items())
        remarks.insert(0, f"They disagree: {said}")
    return Comparison(findings=findings, agree=agree, remarks=remarks)
