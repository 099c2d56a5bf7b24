"""The labels that the ganglion starter is made from. Their slides are not needed here."""

import pandas as pd
import shapely

from mucosa.libs.annotations import read_annotations
from mucosa.libs.hca.anatomy import BOWEL, GANGLION
from mucosa.libs.hca.model import load_model
from tests.services import REPOSITORY

CORPUS = REPOSITORY / "corpus"
MANIFEST = pd.read_csv(CORPUS / "manifest.csv")


def test_every_slide_names_its_source_and_has_labels_of_known_classes():
    assert MANIFEST["commit"].str.fullmatch("[0-9a-f]{40}").all()
    assert (MANIFEST.groupby("repository")[["patient", "split"]].nunique() == 1).all(axis=None)
    for path in MANIFEST["annotations"]:
        labels = {each.label for each in read_annotations(CORPUS / path)}
        assert labels & set(BOWEL.layers)
        assert labels <= set(BOWEL.classes)


def test_the_starter_was_trained_on_these_labels_and_on_no_test_patient():
    trained_on = load_model().card.trained_on
    is_trained_on = MANIFEST["split"] == "train"
    assert MANIFEST["patient"].map(trained_on.includes).equals(is_trained_on)
    cells = [
        each.geometry
        for path in MANIFEST["annotations"][is_trained_on]
        for each in read_annotations(CORPUS / path)
        if each.label == GANGLION
    ]
    assert trained_on.cells == {GANGLION: len(shapely.get_parts(cells))}
