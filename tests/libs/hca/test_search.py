import numpy as np
import pandas as pd
import pytest

from mucosa.libs.cells.labels import distances
from mucosa.libs.hca.cascade import search_slide
from mucosa.libs.hca.findings import Findings
from mucosa.libs.hca.search import search_specimens
from mucosa.libs.hca.settings import SearchSettings
from mucosa.libs.hca.simulation import draw_wall
from mucosa.libs.slides import SlideFile
from mucosa.libs.slides.write import write_slide
from tests.helpers import difference
from tests.support.stand_in import stand_in_model

CELLS_PX = np.array([(400.0, 900), (800, 1200)])


@pytest.fixture(scope="module")
def wall(tmp_path_factory):
    path = tmp_path_factory.mktemp("wall") / "wall.tif"
    write_slide(path, draw_wall(CELLS_PX, np.random.default_rng(0))[:, :1152], 1.0)
    return path


def test_each_specimen_of_a_manifest_gets_its_own_answer(wall, tmp_path, monkeypatch):
    monkeypatch.setattr("mucosa.libs.hca.search.load_model", lambda _: stand_in_model())
    (tmp_path / "broken.tif").write_bytes(b"not a slide")
    manifest = tmp_path / "manifest.csv"
    manifest.write_text(
        f"path,case,stain\n{wall},good,H&E\nihc.tif,good,Calretinin\nbroken.tif,bad,H&E\n"
    )

    good, bad = search_specimens(manifest, settings=SearchSettings(min_submucosa_mm2=0.5))

    assert (good.result.case, good.result.status, good.has_problems) == ("good", "ok", False)
    assert good.result.left_out == ["ihc.tif is left out: its stain is Calretinin"]
    assert [row.name for row in good.surveys] == [str(wall)]
    likely_px = good.candidates.query("score >= 0.5")[["x", "y"]].to_numpy()
    assert len(likely_px) == len(CELLS_PX)
    assert distances(CELLS_PX, likely_px).max() < 6
    assert sorted(good.pictures) == good.candidates["image"].tolist() == [1, 2]
    assert all(picture.startswith(b"\xff\xd8") for picture in good.pictures.values())

    assert (bad.result.case, bad.result.status, bad.has_problems) == ("bad", "incomplete", True)
    assert "broken.tif" in bad.result.reasons[0]
    assert bad.result.top3_score is None
    assert bad.candidates.empty
    assert bad.pictures == {}


def test_findings_come_back_the_same_with_their_maps(wall, tmp_path):
    findings = search_slide(SlideFile(wall), stand_in_model())
    assert findings.survey.sections
    assert findings.survey.maps.ruled_out.any()

    findings.save(tmp_path / "findings")
    loaded = Findings.load(tmp_path / "findings")

    pd.testing.assert_frame_equal(loaded.candidates, findings.candidates, check_exact=True)
    assert difference(loaded.survey.maps.preview, findings.survey.maps.preview) < 3
    lossy = {"maps": {"preview"}}
    np.testing.assert_equal(
        loaded.survey.model_dump(exclude=lossy), findings.survey.model_dump(exclude=lossy)
    )
    for name in ("preview", "likeliest_layer", "ruled_out", "unsearched"):
        assert getattr(loaded.survey.maps, name).dtype == getattr(findings.survey.maps, name).dtype
