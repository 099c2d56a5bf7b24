import gzip
import io
import re
import tarfile
import zipfile

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mucosa.libs.errors import InputError
from mucosa.libs.mrna.formats.archives import lanes_in_archive
from mucosa.libs.mrna.formats.rcc import parse_rcc, read_lane_or_error
from mucosa.libs.mrna.sources import read_source

TABLE = "CodeClass,Name,a,b\nEndogenous,CCL26,1200,7\nHousekeeping,ACTB,30,40\n"


def counts_in(path):
    return {
        name: lane
        if isinstance(lane, str)
        else dict(zip(lane.probes.names, lane.counts, strict=True))
        for name, lane in read_source(str(path)).lanes.items()
    }


def test_every_wrapping_of_an_rcc_file_reads_the_same(tmp_path, rcc):
    (tmp_path / "a.RCC").write_bytes(rcc.encode())
    (tmp_path / "b.rcc").write_bytes(
        rcc.replace("\r\n", ";;\n").replace(",", ";").replace("0.6", "0,6").encode("utf-8-sig")
    )
    (tmp_path / "c.RCC.gz").write_bytes(
        gzip.compress(rcc.replace("simulated", "Müller").encode("cp1252"))
    )
    with zipfile.ZipFile(tmp_path / "run.zip", "w") as archive:
        archive.writestr("run/d.RCC", rcc)
        archive.writestr("__MACOSX/run/._d.RCC", "junk")
    found = counts_in(tmp_path)
    assert list(found) == ["a.RCC", "b.rcc", "c.RCC.gz", "run/d.RCC"]
    assert all(counts == found["a.RCC"] for counts in found.values())
    assert found["a.RCC"]["POS_A"] == int(re.search(r"POS_A\(128\),none,(\d+)", rcc)[1])


def test_no_lane_is_passed_over(tmp_path, rcc):
    quoted = "\n".join('"' + line.replace(",", '","') + '"' for line in rcc.splitlines())
    (tmp_path / "a.RCC.csv").write_text(quoted)
    (tmp_path / "b.txt").write_text(rcc.replace("\r\n", " \n"), encoding="utf-16")
    (tmp_path / "c.RCC.xlsx").touch()
    (tmp_path / "notes.txt").write_text("Run of March")
    inner = io.BytesIO()
    with zipfile.ZipFile(inner, "w") as archive:
        archive.writestr("d.RCC", rcc)
    with zipfile.ZipFile(tmp_path / "outer.zip", "w") as archive:
        archive.writestr("inner.ZIP", inner.getvalue())
        archive.writestr("more.7z", "")
    with tarfile.open(tmp_path / "GSE0_RAW.tar", "w") as tar:
        content = gzip.compress(rcc.encode())
        member = tarfile.TarInfo("e.RCC.gz")
        member.size = len(content)
        tar.addfile(member, io.BytesIO(content))
    found = counts_in(tmp_path)
    assert "saved as a workbook" in found.pop("c.RCC.xlsx") and "unpack it" in found.pop("more.7z")
    assert list(found) == ["e.RCC.gz", "a.RCC.csv", "b.txt", "inner.ZIP/d.RCC"]
    assert all("CCL26" in counts and counts == found["e.RCC.gz"] for counts in found.values())
    assert counts_in(tmp_path / "a.RCC.csv") == {"a.RCC.csv": found["e.RCC.gz"]}


def test_an_archive_named_after_its_lanes_is_an_archive_and_has_a_limit(tmp_path, rcc):
    path = tmp_path / "run.RCC.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a.RCC", rcc)
        archive.writestr("b.RCC", rcc)
    assert list(counts_in(path)) == ["a.RCC", "b.RCC"]
    with pytest.raises(InputError, match="must hold 1 to 1 RCC files"):
        lanes_in_archive(path.name, lambda: path.open("rb"), most=1)


def test_a_mirna_assay_is_refused_as_such(rcc):
    with pytest.raises(InputError, match="is a miRNA assay"):
        parse_rcc("a.RCC", rcc.replace("Endogenous", "Endogenous1"))


@given(st.floats(0, 1))
def test_a_file_cut_anywhere_in_its_counts_is_refused(rcc, share):
    with pytest.raises(InputError, match=r"a\.RCC is truncated"):
        parse_rcc("a.RCC", rcc[: int(share * rcc.index("</Code_Summary>"))])


@given(st.floats(0, 1), st.integers(0, 40), st.text('<>/,;"\r\n -.0e9Nx\0', max_size=6))
def test_a_file_garbled_anywhere_gives_whole_counts_or_its_name(rcc, share, length, noise):
    start = int(share * len(rcc))
    content = (rcc[:start] + noise + rcc[start + length :]).encode()
    lane = read_lane_or_error("a.RCC", lambda: io.BytesIO(content))
    if isinstance(lane, str):
        assert "a.RCC" in lane
    else:
        assert len(lane.counts) == len(lane.probes.names)
        assert all(count >= 0 and count.is_integer() for count in lane.counts)


def test_a_bomb_or_a_broken_archive_fails_alone(tmp_path, rcc):
    (tmp_path / "bomb.RCC.gz").write_bytes(gzip.compress(bytes(30 << 20), 1))
    (tmp_path / "cut.RCC.gz").write_bytes(gzip.compress(rcc.encode())[:-30])
    (tmp_path / "cut.zip").write_text("PK")
    (tmp_path / "good.RCC").write_text(rcc)
    bomb, cut, archive, good = counts_in(tmp_path).values()
    assert (
        "over 2 MB" in bomb and "cut.RCC.gz is damaged" in cut and "cut.zip is damaged" in archive
    )
    assert "CCL26" in good


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TABLE.replace(",", ";").replace("1200", "1200,0"),
        "Raw counts, March\n\n" + TABLE.replace("\nH", "\n,,,\nH"),
        TABLE.replace("CodeClass,Name", "codeclass,NAME").replace("Endogenous", "endogenous "),
        TABLE.replace("1200", "1.2e+03").replace("30", "3e+01"),
        "Gene\ta\tb\nCCL26\t1200\t7\nACTB\t30\t40\n",
        '"","a","b"\n"CCL26",1200,7\n"ACTB",30,40\n',
        "Gene.Name,Pathway,a,b,Total\nCCL26,Th2,1200,7,1207\nACTB,,30,40,70\n",
        "Probe Name,Annotation,Accession #,% Samples above Threshold,Avg Count,a,b\n"
        "CCL26,,NM_1.4,100,603.5,1200,7\nACTB,,NM_2.1,100,35,30,40\n",
    ],
)
def test_count_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "t.csv").write_text(text)
    assert counts_in(tmp_path / "t.csv") == {
        "a": {"CCL26": 1200, "ACTB": 30},
        "b": {"CCL26": 7, "ACTB": 40},
    }


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        *(
            ("CCL26", date, "turned into a date")
            for date in ("2-Sep", "Sep-02", "02. Mrz", "45537", "9/2/2024")
        ),
        ("1200", '"1,200"', "lane a, has '1,200' for CCL26"),
        ("1200", "1.000", "has '1.000' for CCL26"),
        ("1200", "12.53", "raw counts are whole numbers"),
        ("1200", "", "has '' for CCL26"),
        ("1200", "1.20E+03", "has '1.20E+03' for CCL26"),
        ("1200", "-4", "has '-4' for CCL26"),
        ("ACTB", "ccl26", "lists CCL26 twice"),
        (",b", ",a", "the lane 'a' twice"),
        ("Housekeeping", "Houskeeping", "class 'Houskeeping'"),
    ],
)
def test_count_tables_that_cannot_be_trusted(tmp_path, old, new, cause):
    (tmp_path / "t.csv").write_text(TABLE.replace(old, new))
    with pytest.raises(InputError, match=re.escape(cause)):
        read_source(str(tmp_path / "t.csv"))


def test_a_gene_that_excel_made_a_date(tmp_path):
    pd.DataFrame({"Name": ["ACTB", pd.Timestamp("2024-09-02")], "a": [1, 2]}).to_excel(
        tmp_path / "t.xlsx", index=False
    )
    with pytest.raises(InputError, match="turned into a date"):
        read_source(str(tmp_path / "t.xlsx"))


def test_a_manifest_picks_lanes_from_a_table(tmp_path):
    (tmp_path / "t.csv").write_text(TABLE)
    (tmp_path / "m.csv").write_text(
        "Path;Lane;Patient;Label;IgE\nt.csv;b;007;None;1,5\nt.csv;c;2;EoE;NA\nx.RCC;3;3;EoE;1,500"
    )
    source = read_source(str(tmp_path / "m.csv"))
    first, _, last = source.samples()
    assert (first.patient, first.label, first.number("IgE")) == ("007", "None", 1.5)
    assert source.lanes["t.csv:b"].counts.tolist() == [7, 40]
    assert "0 lanes called 'c'" in source.lanes["t.csv:c"]
    assert source.lanes["x.RCC"] == "x.RCC does not exist"
    with pytest.raises(InputError, match="decimals or thousands"):
        last.number("ige")


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("a.RCC,p,distal,EoE\nb.RCC,p,distal,EoE", "p has both a.RCC and b.RCC"),
        ("a.RCC,p,distal,EoE\nb.RCC,q,Distal,EoE", "both 'Distal' and 'distal'"),
        ("a.RCC,p,distal,EoE\nb.RCC,,proximal,EoE", "b.RCC has no patient"),
        ("a.RCC,p,distal,EoE\n./a.RCC,q,distal,EoE", "a.RCC more than once"),
        ("a.RCC,p,distal,EoE\nb.RCC,p,proximal,GERD", "label 'EoE' and also 'GERD'"),
    ],
)
def test_manifests_that_contradict_themselves(tmp_path, rows, cause):
    (tmp_path / "m.csv").write_text(f"path,patient,site,label\n{rows}")
    with pytest.raises(InputError, match=cause):
        [sample.label for sample in read_source(str(tmp_path / "m.csv")).samples()]


def test_the_odd_files(real_data):
    odd = real_data / "nanostring/odd"
    found = counts_in(odd)
    assert "is an SNV assay" in found["SNV_REF_01.RCC"]
    assert "is a PlexSet file" in found["salmon_01_01.RCC"]
    assert (len(found["SKMEL2-DMSO-8h-R1_04.RCC"]), found["SKMEL2-DMSO-8h-R1_04.RCC"]["TP53"]) == (
        204,
        347,
    )
    first, *others = read_source(str(odd / "RCC_collector_tool_export.csv")).lanes.values()
    assert (len(others), first.counts[0], first.binding_density, first.fields) == (
        24,
        623,
        1.11,
        280,
    )
