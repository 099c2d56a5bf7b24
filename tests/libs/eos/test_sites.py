import pytest

from mucosa.libs.eos.counting import Call
from mucosa.libs.eos.settings import Counting
from mucosa.libs.eos.sites import Site, count_sites
from mucosa.libs.slides import Box, open_slide
from mucosa.libs.slides.write import write_slide


def write_manifest(folder, *rows):
    path = folder / "manifest.csv"
    path.write_text("\n".join(["path,patient,site,stain", *rows]))
    return str(path)


@pytest.fixture
def folder(tmp_path):
    """Holds a file that is not a slide. The PAS slides do not exist, since none is ever opened."""
    (tmp_path / "broken.tif").write_bytes(b"not a slide")
    return tmp_path


def test_a_site_without_a_readable_h_and_e_slide_has_no_count(folder):
    manifest = write_manifest(folder, "broken.tif,p,distal,H&E", "pas.tif,p,proximal,PAS")
    distal, proximal = count_sites(manifest, settings=Counting(field_mm2=0.24))

    assert (distal.site, proximal.site) == (Site("p", "", "distal"), Site("p", "", "proximal"))
    assert (distal.peak.status, distal.left_out) == ("incomplete", [])
    assert "broken.tif" in distal.peak.reasons[0]
    assert (proximal.peak.status, proximal.slides) == ("inadequate", [])
    assert proximal.peak.reasons == ["it has no H&E slide"]
    assert proximal.left_out == ["pas.tif is left out: its stain is PAS"]
    for site in (distal, proximal):
        assert (site.peak.peak_count, site.peak.call, site.peak.field_mm2) == (None, None, 0.24)


def test_an_inflamed_slide_gives_its_site_a_count_beside_an_unreadable_one(real_data, folder):
    slide = open_slide(real_data / "esophagus/eoe.tif", 0.25)
    write_slide(folder / "eoe.tif", slide.read(Box(9380, 3800, 1400, 1400), 0.5), 0.5)
    manifest = write_manifest(
        folder, "broken.tif,p,distal,H&E", "eoe.tif,p,distal,H&E", "pas.tif,p,distal,PAS"
    )
    (site,) = count_sites(manifest)

    broken, inflamed = site.slides
    assert (broken.status, broken.peak_count) == ("incomplete", None)
    assert inflamed.status == "ok"
    assert inflamed.peak_count > 50
    assert (site.peak.status, site.peak.call) == ("incomplete", Call.ABOVE)
    assert (site.peak.slide, site.peak.peak_count) == ("eoe.tif", inflamed.peak_count)
    assert site.left_out == ["pas.tif is left out: its stain is PAS"]
