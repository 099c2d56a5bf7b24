import json
import typing
from pathlib import Path

import pytest
from pydantic import BaseModel

from mucosa.libs.eos.counting import Count
from mucosa.libs.eos.detection import Detections
from mucosa.libs.eos.model import EosModel
from mucosa.libs.hca.card import HcaCard
from mucosa.libs.manifest import ManifestEntry
from mucosa.libs.review.case import CountCase, SearchCase, StoredCard
from mucosa.libs.review.new_cases import count_case
from mucosa.libs.status import Status


def types_within(annotation):
    """Yields the annotation, and every type that it inherits from or holds, at any depth."""
    yield annotation
    parts = list(typing.get_args(annotation))
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield from annotation.__mro__
        parts += [field.annotation for field in annotation.model_fields.values()]
    for part in parts:
        yield from types_within(part)


def project_modules_within(model):
    modules = {getattr(part, "__module__", "") for part in types_within(model)}
    return {name for name in modules if name.startswith("mucosa.")}


@pytest.mark.parametrize("schema", [SearchCase, CountCase])
def test_the_stored_schema_refers_to_no_class_of_the_search_or_the_count(schema):
    assert project_modules_within(schema) == {"mucosa.libs.review.case", "mucosa.libs.status"}


def test_a_live_class_would_be_found_at_any_depth():
    class Careless(StoredCard, frozen=True):
        counts: dict[str, list[Count | None]]

    assert Count.__module__ in project_modules_within(Careless)


def test_a_card_is_stored_with_all_its_fields():
    card = HcaCard(
        trained_on={"description": "", "patients": [], "slides": 1, "cells": {}, "infants": 2}
    )
    stored = StoredCard.model_validate(card.model_dump(mode="json"))
    assert json.loads(stored.model_dump_json()) == json.loads(card.model_dump_json())


def test_a_count_is_saved_with_all_its_fields_and_a_new_one(tmp_path):
    class LaterCount(Count, frozen=True):
        mast_cells: int

    count = LaterCount(slide="a.tif", status=Status.INCOMPLETE, field_mm2=0.3, mast_cells=7)
    entry = ManifestEntry.alone("a.tif", Path("a.tif"))
    case = count_case(entry, Detections.failed("it is lost"), count, 15, EosModel.load(), [])

    case.save(tmp_path, "a", {})

    text = (tmp_path / "review/a/dossier.json").read_text()
    assert json.loads(text)["count"] == json.loads(count.model_dump_json())
    assert CountCase.model_validate_json(text) == case
