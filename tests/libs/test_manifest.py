import openpyxl
import pandas as pd
import pytest

from mucosa.libs.errors import InputError
from mucosa.libs.io.name_pattern import compile_pattern
from mucosa.libs.io.tables import csv_text, read_table
from mucosa.libs.manifest import ManifestEntry, held_out_patients, read_manifest

CLEAN = "path,patient,mpp\nscans/a.svs,007,0.25\nscans/b.svs,Nå,\n"


def entries_of(tmp_path, text, name="m.csv", encoding="utf-8"):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return read_manifest(str(tmp_path / name))


def assert_clean(entries, folder):
    assert [(entry.path, entry.patient, entry.specimen, entry.mpp) for entry in entries] == [
        (folder / "scans/a.svs", "007", ("007", "007"), 0.25),
        (folder / "scans/b.svs", "Nå", ("Nå", "Nå"), None),
    ]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace("0.25", "0,25"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , ").replace("path", "Path"),
        "Cohort, January\n\n" + CLEAN + ",,\n\n",
        CLEAN.replace("/", "\\"),
        CLEAN.replace("patient,mpp", "Patient.ID,MPP (µm/px)").replace("Nå,", "Nå,NA"),
        CLEAN.replace("patient,mpp", "Patient No.,Pixel size"),
    ],
)
def test_a_manifest_as_people_save_it(tmp_path, text):
    assert_clean(entries_of(tmp_path, text), tmp_path)


@pytest.mark.parametrize(("name", "write"), [("m.xlsx", "to_excel"), ("m.parquet", "to_parquet")])
def test_other_formats(tmp_path, name, write):
    table = {"path": ["scans/a.svs", "scans/b.svs"], "patient": ["007", "Nå"], "mpp": [0.25, None]}
    getattr(pd.DataFrame(table), write)(tmp_path / name, index=False)
    assert_clean(read_manifest(str(tmp_path / name)), tmp_path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file\na.svs", "no column named 'path'"),
        ("path\n", "no slides"),
        ("path,mpp\na.svs,fine", "row 2: mpp is 'fine'"),
        ("path,mpp\na.svs,0,25", "row 2: there are more cells than columns"),
        ("path,mpp,mpp\na.svs,1,2", "'mpp' twice"),
        ("path\na.svs\n./a.svs", "lists a.svs 2 times"),
        ("path,patient\na.svs,1\nb.svs,", "row 3: the patient is empty"),
        ("path,case,specimen\na.svs,1,A\nb.svs,1,", "row 3: the specimen is empty"),
        ("path,patient\n,1", "row 2: the path is empty"),
        ("path,patient,case\na.svs,1,A\nb.svs,2,A", "case A to patients 1 and 2"),
        ("path,patient\na.svs,p1\nb.svs,P1", "both 'P1' and 'p1'"),
        ("path\nhttp://me:secret@127.0.0.1/a.svs", "holds a user, a password"),
        ("path,patient\na.svs,1\nb.svs,NA", "row 3: the patient is empty or NA"),
        ("path,split\na.svs,#REF!", "row 2: the split is the error #REF!"),
        ("path,Patinet\na.svs,1", "column 'Patinet'; call it 'patient'"),
        ("path,Subject,Patient no\na.svs,1,2", "'Subject' and 'Patient no'"),
        ("path,patient,site\na.svs,1,distal\nb.svs,1,", "b.svs no site"),
        ("path,complete\na.svs,mostly", "write yes or no"),
    ],
)
def test_what_is_ambiguous_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        entries_of(tmp_path, text)


def test_files_without_a_manifest_stand_alone(tmp_path):
    for name in ("x/a.svs", "y/a.svs"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).touch()
    assert [entry.specimen.name for entry in read_manifest(str(tmp_path))] == ["x/a.svs", "y/a.svs"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_encodings(tmp_path, encoding):
    assert_clean(entries_of(tmp_path, CLEAN, encoding=encoding), tmp_path)


def test_a_workbook_is_read_as_its_sheet_shows(tmp_path, caplog):
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.append(["path", "patient", "mpp", "stain", "Remarks"])
    sheet.append(["a.svs", 7, 0.2528, "Calretinin", "#N/A"])
    sheet.append(["b.svs", 8.1])
    sheet.merge_cells("C2:C3")
    sheet.merge_cells("D2:D3")
    for cell, shown in {"B2": '"P-"000', "B3": "0.00", "C2": "0.00"}.items():
        sheet[cell].number_format = shown
    book.save(tmp_path / "m.xlsm")
    assert [
        (entry.patient, entry.mpp, entry.stain) for entry in read_manifest(str(tmp_path / "m.xlsm"))
    ] == [("P-007", 0.2528, "Calretinin"), ("8.10", 0.2528, "Calretinin")]
    assert "are ignored: remarks" in caplog.text


def test_a_formula_that_was_never_calculated_is_no_empty_cell(tmp_path):
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.append(["path", "mpp"])
    sheet.append(["a.svs", "=10/40"])
    book.save(tmp_path / "m.xlsx")
    with pytest.raises(InputError, match="row 2: the mpp is the error #UNCALCULATED!"):
        read_manifest(str(tmp_path / "m.xlsx"))


def test_an_old_workbook_is_refused_as_such(tmp_path):
    with pytest.raises(InputError, match="save it as xlsx"):
        entries_of(tmp_path, "anything", "m.xls")


def entry_stained(tmp_path, stain):
    (tmp_path / "a.svs").touch()
    return entries_of(tmp_path, f"path,stain\na.svs,{stain}")[0]


@pytest.mark.parametrize(
    "stain",
    [
        *("H&E", "he", "H & E", "H.E.", "HnE", "H+E", "HES", "HE2", "HE level 2", "NA", ""),
        *("Deeper H&E", "Recut H&E", "H&E frozen", "Haematoxylin and eosin", "Hämatoxylin-Eosin"),
        *("Hématoxyline-éosine", "hematoxilina y eosina", "Ematossilina eosina"),
    ],
)
def test_names_of_h_and_e(tmp_path, stain):
    entry = entry_stained(tmp_path, stain)
    assert entry.file(None) and not entry.is_other_stain


@pytest.mark.parametrize(
    "stain", ["Calretinin", "AChE", "HER2", "PAS-D", "S-100", "CD117", "HE4 IHC", "H. pylori"]
)
def test_other_stains(tmp_path, stain):
    assert entry_stained(tmp_path, stain).is_other_stain


@pytest.mark.parametrize("stain", ["routine", "HE4", "HPS", "H&E / PAS", "the deeper one"])
def test_a_stain_that_may_be_either_fails_its_slide(tmp_path, stain):
    entry = entry_stained(tmp_path, stain)
    assert not entry.is_other_stain
    with pytest.raises(InputError, match="may or may not be H&E"):
        entry.file(None)


def test_visits_and_sites_are_never_pooled_and_spellings_are(tmp_path):
    rows = "a.svs,1,distal\nb.svs,1,Distal.\nc.svs,1,margin\nd.svs,2,distal"
    entries = entries_of(tmp_path, "path,visit,site,patient\n" + rows.replace("\n", ",p\n") + ",p")
    assert [entry.specimen.name for entry in entries] == [
        *["p, visit 1, site distal"] * 2,
        "p, visit 1, site margin",
        "p, visit 2",
    ]


@pytest.mark.parametrize(
    ("age", "years"), [("34", 34), ("0,5", 0.5), ("6 months", 0.5), ("", None), ("adult", None)]
)
def test_ages(tmp_path, age, years):
    assert ManifestEntry("a", tmp_path, "p", ("c", "s"), age=age).age_years == years


def test_splits_are_by_patient(tmp_path):
    text = "path,patient,split\na.svs,1,train\nb.svs,2,Test\nc.svs,3,train\n"
    assert held_out_patients(entries_of(tmp_path, text), ["3"]) == {"2", "3"}
    with pytest.raises(InputError, match="patient 2 is in two splits"):
        held_out_patients(entries_of(tmp_path, text + "d.svs,2,train"), [])


def test_text_stays_text_in_a_spreadsheet_and_reads_back(tmp_path):
    names = ["=1+1", "-a", "@b", "'=c", "plain"]
    path = tmp_path / "t.csv"
    path.write_text(csv_text(pd.DataFrame({"path": names, "n": -1})))
    assert path.read_text().splitlines()[1:3] == ["'=1+1,-1", "'-a,-1"]
    assert [row["path"] for row in read_table(path, "path").values()] == names


def test_name_patterns():
    found = compile_pattern("{patient}_{specimen}_*").fullmatch("2024/P.7_margin_3 (2).svs")
    assert found.groupdict() == {"patient": "P.7", "specimen": "margin"}
    assert compile_pattern("{case}/{specimen}").fullmatch("c1/a.ome.tif")["specimen"] == "a"
    with pytest.raises(InputError, match="must name some of"):
        compile_pattern("{colour}")


def test_titles_in_words_and_a_pixel_size_that_is_not_known(tmp_path):
    (tmp_path / "m.csv").write_text("Path,Patient ID,Peak Count,MPP\na.svs,007,12,n/a")
    (entry,) = read_manifest(str(tmp_path / "m.csv"))
    assert (entry.patient, entry.peak_count, entry.mpp) == ("007", 12, None)
