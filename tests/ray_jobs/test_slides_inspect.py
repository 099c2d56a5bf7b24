from mucosa.libs.manifest import read_manifest
from mucosa.libs.slides.write import write_slide
from tests.helpers import run_job, spoil_tile, tissue


def test_a_drafted_manifest_works_and_is_never_overwritten(tmp_path):
    for name in ("007_rectum_1.tif", "007_margin_1.tif"):
        write_slide(tmp_path / "scans" / name, tissue(), 0.25)
    keys = {"data": tmp_path / "scans", "pattern": "{patient}_{specimen}_*"}
    assert run_job("slides inspect", tmp_path / "out", **keys)[0] == 0
    draft = tmp_path / "out/manifest.csv"
    entries = read_manifest(str(draft))
    assert [entry.specimen for entry in entries] == [("007", "margin"), ("007", "rectum")]
    assert all(entry.path.exists() for entry in entries)
    draft.write_text("edited")
    run_job("slides inspect", tmp_path / "out", **keys)
    assert next(tmp_path.glob("out/earlier/*/manifest.csv")).read_text() == "edited"


def test_damage_at_full_size_is_found(tmp_path):
    path = tmp_path / "a.tif"
    write_slide(path, tissue(), 0.25)
    spoil_tile(path, 256, 256, "cut short")
    status, summary = run_job("slides inspect", tmp_path / "out", data=path)
    assert status == 1
    assert "damaged tile at x=256, y=256" in summary["slides"]["a.tif"]["problems"][0]


def test_tissue_under_pen_is_named_before_a_run(tmp_path):
    pixels = tissue(1200, 1200)
    pixels[400:800, 400:800] = pixels[400:800, 400:800] * (0.2, 0.4, 0.8)
    path = tmp_path / "a.tif"
    write_slide(path, pixels, 1)
    status, summary = run_job("slides inspect", tmp_path / "out", data=path)
    assert status == 1
    assert "0.16 mm² of tissue hidden by pen" in summary["slides"]["a.tif"]["problems"][0]


def test_every_real_format_reads_or_names_its_cause(real_data, tmp_path):
    _, summary = run_job("slides inspect", tmp_path, data=real_data / "formats")
    found = {
        name.split("/")[0]: " ".join(slide["problems"]) for name, slide in summary["slides"].items()
    }
    causes = {
        "CMU-1-Small-Region.svs": "",
        "OS-1-detail.ome.tif": "",
        "CMU-1-Small-Region.jpeg.tiff": "absurd 0.00499 µm/px",
        "CMU-1-Small-Region-dicom": "YBR_FULL",
        "multi_frame_jpeg_camelyon_challenge_image.dcm": "too coarse",
        "tcga-cr-7395-01a-01-ts1.svs": "no pixel size",
        "test3-TRITC 2 (560).ndpi": "fluorescence",
        "deepzoom": "no pixel size",
    }
    assert len(summary["slides"]) == len(causes)
    for name, cause in causes.items():
        assert cause in found[name] if cause else not found[name]
