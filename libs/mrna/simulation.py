"""Simulates a cohort of the paper's shape as RCC files. It is no evidence of accuracy.

The EoE fold changes are published ones: GEO GSE58640 (Sherrill et al. 2014), as reanalysed by
H. Tani. The GERD and IGHE-high groups, and every other number, are invented.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from mucosa.libs.arrays import Array
from mucosa.libs.io.files import write_atomic
from mucosa.libs.io.tables import csv_text
from mucosa.libs.mrna.qc import FEMTOMOLAR

LOG2_FOLD = {
    "CCL26": 7.9,
    "ALOX15": 7.5,
    "POSTN": 6.7,
    "CDH26": 5.8,
    "TNFAIP6": 5.6,
    "CPA3": 5.3,
    "ANO1": 4.7,
    "CXCL1": 4.2,
    "TPSAB1": 4.0,
    "KCNJ2": 3.5,
    "MS4A2": 2.9,
    "CCL5": 0.9,
    "IL13": 0.9,
    "CCL2": 0.8,
    "IL5": 0.6,
    "IGHE": 0.4,
    "LGALS3": -0.7,
    "HIF1A": -0.8,
    "SLURP1": -3.7,
    "TGM3": -4.1,
    "SPINK7": -4.5,
    "MUC21": -4.8,
    "CRISP3": -7.2,
}
GERD_LOG2_FOLD = {"CXCL1": 2.0, "HIF1A": 1.0, "CRISP3": -1.5, "SPINK7": -1.0, "TGM3": -1.0}
IGHE_HIGH_LOG2_FOLD = {"IGHE": 3.0, "MS4A2": 1.2, "CPA3": 1.0, "CCL5": 1.0, "IL13": 1.5, "IL5": 1.0}
HOUSEKEEPERS = "ACTB", "GAPDH", "HPRT1", "RPL19", "TBP"
PATIENTS = {
    "train": {"EoE": 38, "Control": 49, "GERD": 26},
    "test": {"EoE": 22, "Control": 30, "GERD": 15},
    "equivocal": {"EoE": 8, "GERD": 5},
}
TREATED_PATIENTS = 5


def rcc_text(genes: dict[str, float], rng: np.random.Generator) -> str:
    """Returns the RCC file of a lane with these expected counts.

    The lane gets a random loading and efficiency of its own.
    """
    efficiency, loading = 2 ** rng.normal(0, (0.2, 0.5))
    expected = [
        *(("Endogenous", name, level * loading) for name, level in genes.items()),
        *(("Housekeeping", name, 4000 * loading / 2**n) for n, name in enumerate(HOUSEKEEPERS)),
        *(("Positive", f"{name}({level:g})", 250 * level) for name, level in FEMTOMOLAR.items()),
        *(("Negative", f"NEG_{letter}(0)", 0) for letter in "ABCDEFGH"),
    ]
    counts = rng.poisson(efficiency * (np.array([level for *_, level in expected]) + 8))
    sections = {
        "Header": ["FileVersion,1.7", "SoftwareVersion,4.0.0.3"],
        "Sample_Attributes": ["ID,simulated", "GeneRLF,Simulated_EoE"],
        "Lane_Attributes": ["ID,1", "FovCount,555", "FovCounted,550", "BindingDensity,0.6"],
        "Code_Summary": [
            "CodeClass,Name,Accession,Count",
            *(
                f"{kind},{name},none,{count}"
                for (kind, name, _), count in zip(expected, counts, strict=True)
            ),
        ],
        "Messages": [],
    }
    return "".join(
        "\r\n".join([f"<{name}>", *rows, f"</{name}>", "", ""]) for name, rows in sections.items()
    )


def write_cohort(
    folder: Path, seed: int, patients: dict[str, dict[str, int]] = PATIENTS, targets: int = 69
) -> tuple[Path, Path]:
    """Writes a simulated cohort's lanes, and returns the paths of two manifests.

    The first lists every patient with a label. The second lists a few test patients before and
    after therapy.
    """
    rng = np.random.default_rng(seed)
    genes = [*LOG2_FOLD, *(f"UNCHANGED{n + 1}" for n in range(targets - len(LOG2_FOLD)))]
    eoe, gerd, ighe_high = (
        np.array([log_folds.get(gene, 0) for gene in genes])
        for log_folds in (LOG2_FOLD, GERD_LOG2_FOLD, IGHE_HIGH_LOG2_FOLD)
    )
    baseline = rng.uniform(6, 9, len(genes)) - eoe / 2

    def write_biopsies(name: str, changes: Array, **row: object) -> list[dict[str, object]]:
        """Writes a distal and a proximal lane, and returns their rows of the manifest."""
        own_baseline = baseline + rng.normal(0, 0.6, len(genes))
        involvement = {"distal": 1.0, "proximal": rng.uniform(0.4, 1)}
        for site, share in involvement.items():
            levels = 2 ** (own_baseline + share * changes + rng.normal(0, 0.5, len(genes)))
            text = rcc_text(dict(zip(genes, levels, strict=True)), rng)
            write_atomic(folder / f"{name}_{site}.RCC", text)
        return [{"path": f"{name}_{site}.RCC", "site": site, **row} for site in involvement]

    rows: list[dict[str, object]] = []
    visits: list[dict[str, object]] = []
    for split, counts in patients.items():
        severities = {"EoE": (0.08, 0.3) if split == "equivocal" else (0.12, 1), "GERD": (0, 0.15)}
        for label, number in ((label, n) for label, count in counts.items() for n in range(count)):
            name = f"{split}-{label}-{number + 1}"
            severity = rng.uniform(*severities.get(label, (0, 0)))
            reflux = rng.uniform(0.3, 1)
            changes = severity * eoe
            if label == "EoE" and number % 2:
                changes += ighe_high
            if label == "GERD":
                changes += reflux * gerd
            clinical = {
                "peak_count": round(100 * severity),
                "serum_ige": round(10 ** rng.normal(2, 0.5)),
            }
            biopsies = write_biopsies(
                name, changes, patient=name, label=label, split=split, **clinical
            )
            rows += biopsies
            if (split, label) == ("test", "EoE") and number < TREATED_PATIENTS:
                visits += [
                    {"path": row["path"], "site": row["site"], "patient": name, "visit": "before"}
                    for row in biopsies
                ]
                visits += write_biopsies(
                    f"{name}_treated", changes * rng.uniform(0, 0.2), patient=name, visit="after"
                )
    for name, table in (("manifest.csv", rows), ("therapy.csv", visits)):
        write_atomic(folder / name, csv_text(pd.DataFrame(table)))
    return folder / "manifest.csv", folder / "therapy.csv"
