"""Defines every key of every command: its type, its limits, its default and its line of help.

The docstring of each class in `JOBS` is that command's summary in `--help`, so it is one line.
"""

from typing import ClassVar, Literal

from pydantic import BaseModel, Field, field_validator

from mucosa.conf.server import DATABASE_HELP, DatabaseUrl, ServerSettings
from mucosa.libs.eoe import settings as eoe
from mucosa.libs.eos import settings as eos
from mucosa.libs.hca.settings import SearchSettings, TrainSettings
from mucosa.libs.mrna import settings as mrna


class Compute(BaseModel, frozen=True, extra="forbid"):
    """Holds the `compute.*` keys, which say where a job runs and with what resources."""

    ray_from_mb: float | None = Field(
        description="start Ray for this much data or more; compute=auto|local|ray sets it"
    )
    device: Literal["auto", "cpu", "cuda"] = Field("auto", description="auto, cpu or cuda")
    cpus: int | None = Field(None, ge=1, description="cores to use on this machine; all by default")
    train_workers: int | None = Field(
        None, ge=1, description="workers per training; one per GPU, or per core up to four"
    )


class Job(BaseModel, frozen=True, extra="forbid"):
    """Holds the keys that every command has, and the example that its help shows."""

    example: ClassVar[str]

    out: str = Field(min_length=1, description="folder for the results; the same command resumes")
    compute: Compute


class SlideJob(Job, frozen=True):
    """Holds the keys of the commands that read slides or photographs."""

    data: str = Field(min_length=1, description="a slide (path or URL), a folder or a manifest")
    mpp: float | None = Field(
        None, gt=0, description="µm per pixel, for files whose own value is missing or absurd"
    )


class AnnotatedJob(SlideJob, frozen=True):
    """Holds the keys of the commands that read a manifest of annotated slides."""

    classes: dict[str, str] = Field(
        {}, description="maps your classes to ours, as '{GC: Ganglion cell, Nerve: Ignore}'"
    )

    @field_validator("data")
    @classmethod
    def _is_manifest(cls, data: str) -> str:
        if not data.lower().endswith((".csv", ".tsv", ".txt", ".xlsx", ".parquet")):
            raise ValueError("must be a manifest with path, patient and annotations columns")
        return data


class Demo(Job, frozen=True):
    """Simulates a small cohort, then trains, searches and evaluates on it."""

    example = "out=runs/demo"

    seed: int = Field(0, ge=0, description="seeds the simulation and the training")


class SlidesInspect(SlideJob, frozen=True):
    """Shows each file's format, scale, tissue and problems, and drafts a manifest."""

    example = "data=scans out=runs/preflight pattern='{patient}_{specimen}_*'"

    pattern: str | None = Field(None, description="fills manifest columns from each file's name")
    every_tile: bool = Field(True, description="decode all tissue at full size, to find damage")


class HcaSearch(SearchSettings, SlideJob, frozen=True):
    """Searches slides for ganglion cells, and ranks the candidates of each specimen."""

    example = "data=manifest.csv model=starter out=runs/search"

    model: str = Field(description="a bundle's folder, or starter")


class CellTraining(AnnotatedJob, frozen=True):
    """Holds the keys that `hca train` and `eos train` share."""

    model: str | None = Field(None, description="a bundle's folder, or starter, to continue from")
    hold_out: list[str] = Field([], description="patients to test on and not train on")


class HcaTrain(TrainSettings, CellTraining, frozen=True):
    """Trains a ganglion model on annotated slides. The out folder becomes its bundle."""

    example = "data=annotated.csv out=models/mine hold_out=[patient7]"

    leave_one_out: bool = Field(
        False, description="also train without each patient in turn, and test on that patient"
    )


class HcaEvaluate(AnnotatedJob, frozen=True):
    """Measures a ganglion model against annotated slides of patients that it has not seen."""

    example = "data=annotated.csv model=models/mine out=runs/evaluation"

    model: str = Field(description="a bundle's folder, or starter")
    before: str | None = Field(None, description="an earlier bundle, whose ROC is shown beside it")
    levels_off: bool = Field(True, description="also measure with each level switched off")


class EoeTiles(SlideJob, frozen=True):
    """Cuts photographs and slides into patches, as Parquet shards."""

    example = "data=manifest.csv strategy=patch_224 out=runs/tiles"

    strategy: eoe.Strategy


class EoeTrain(eoe.Recipe, SlideJob, frozen=True):
    """Trains an image classifier on two labelled classes. The out folder becomes its bundle."""

    example = "data=labelled.csv out=models/eoe strategy=patch_448 preset=paper"

    strategy: eoe.Strategy
    tiles: str | None = Field(None, description="the out= of `eoe tiles`, whose shards are reused")
    int8: bool = Field(True, description="add an 8-bit net, if it makes the same held-out calls")


class EoePredict(eoe.Speedup, eoe.Vote, SlideJob, frozen=True):
    """Classifies images, and draws a heat map over each."""

    example = "data=photographs model=models/eoe out=runs/calls"

    model: str = Field(description="a bundle's folder")


class EoeEvaluate(EoePredict, frozen=True):
    """Measures a classifier on the labelled images of patients that it has not seen."""

    example = "data=labelled.csv model=models/eoe out=runs/evaluation"


class EoeStudy(eoe.Recipe, SlideJob, frozen=True):
    """Trains and compares every strategy, with baselines and a control, as the paper does."""

    example = "data=labelled.csv out=runs/study frozen=true"

    strategies: tuple[str, ...] = Field(
        ("whole_1000", "whole_224", "patch_448", "patch_224"),
        min_length=1,
        description="strategies to compare",
    )
    control: bool = Field(True, description="also train on random labels")


class EosTrain(eos.TrainSettings, eos.Counting, CellTraining, frozen=True):
    """Trains an eosinophil model on annotated slides. The out folder becomes its bundle."""

    example = "data=annotated.csv out=models/mine model=starter"


class EosCount(eos.Counting, SlideJob, frozen=True):
    """Gives the peak eosinophil count of each slide and site, and shows its field."""

    example = "data=manifest.csv model=starter out=runs/counts field_mm2=0.24"

    model: str = Field(description="a bundle's folder, or starter")


class EosEvaluate(eos.Counting, AnnotatedJob, frozen=True):
    """Measures an eosinophil model against annotated slides of patients that it has not seen."""

    example = "data=annotated.csv model=models/mine out=runs/evaluation"

    model: str = Field(description="a bundle's folder, or starter")
    match_um: float = Field(eos.MATCH_UM, gt=0, description="a detection matches a cell this near")


class CountsJob(Job, frozen=True):
    """Holds the keys of the commands that read NanoString counts."""

    data: str = Field(
        min_length=1, description="RCC files (one, a folder or a zip), a count table or a manifest"
    )
    code_sets: tuple[str, ...] = Field((), description="other GeneRLF names with the same probes")


class MrnaNormalize(mrna.Normalisation, CountsJob, frozen=True):
    """Checks the quality of NanoString lanes, and normalises their counts."""

    example = "data=run.zip out=runs/counts background=threshold"


class MrnaTrain(mrna.Recipe, CountsJob, frozen=True):
    """Fits and cross-validates the mRNA score. The out folder becomes its bundle."""

    example = "data=cohort.csv out=models/mrna cutoff=paper"


class MrnaScore(CountsJob, frozen=True):
    """Gives each patient's mRNA scores and call, and their response to therapy."""

    example = "data=patients.csv model=models/mrna out=runs/scores"

    model: str = Field(description="a bundle's folder")


class MrnaEvaluate(mrna.Recipe, CountsJob, frozen=True):
    """Cross-validates the mRNA score, runs it on test sets, and draws the paper's figures."""

    example = "data=cohort.csv model=models/mrna out=runs/evaluation clinical=[peak_count]"

    model: str | None = Field(None, description="a bundle's folder; else one is fitted")
    clinical: tuple[str, ...] = Field(
        (), description="numeric columns to correlate the scores with"
    )
    elevated_ige: float = Field(100, gt=0, description="a serum_ige above this is elevated")
    control: bool = Field(False, description="also cross-validate with shuffled labels")


class Serve(ServerSettings, Job, frozen=True):
    """Serves the models over HTTP, and the review room."""

    example = "roots=[scans] runs=[runs/search] mrna.model=models/mrna"

    host: str = Field("127.0.0.1", description="address to listen on; any other needs a TLS proxy")
    port: int = Field(8000, ge=1, le=65535, description="port to listen on")


class ReviewExport(Job, frozen=True):
    """Writes reviewers' marks as a manifest with annotations, for `hca train`."""

    example = "data=runs/server also=annotated.csv out=runs/feedback"

    data: str = Field(min_length=1, description="the server's out= folder")
    database: DatabaseUrl = Field(None, description=DATABASE_HELP, repr=False)
    also: str | None = Field(None, description="a manifest of the slides trained on so far")


JOBS: dict[str, type[Job]] = {
    "demo": Demo,
    "slides_inspect": SlidesInspect,
    "hca_train": HcaTrain,
    "hca_search": HcaSearch,
    "hca_evaluate": HcaEvaluate,
    "eoe_tiles": EoeTiles,
    "eoe_train": EoeTrain,
    "eoe_predict": EoePredict,
    "eoe_evaluate": EoeEvaluate,
    "eoe_study": EoeStudy,
    "eos_train": EosTrain,
    "eos_count": EosCount,
    "eos_evaluate": EosEvaluate,
    "mrna_normalize": MrnaNormalize,
    "mrna_train": MrnaTrain,
    "mrna_score": MrnaScore,
    "mrna_evaluate": MrnaEvaluate,
    "serve": Serve,
    "review_export": ReviewExport,
}
