"""Every key of every command: its type, its limits, its default and its line of help."""

from typing import ClassVar, Literal

from pydantic import BaseModel, Field, field_validator

from mucosa.libs.hca.settings import SearchSettings, TrainSettings


class Compute(BaseModel, frozen=True, extra="forbid"):
    ray_from_mb: float | None = Field(
        description="start Ray for this much data or more; compute=auto|local|ray sets it"
    )
    device: Literal["auto", "cpu", "cuda"] = Field("auto", description="auto, cpu or cuda")
    cpus: int | None = Field(None, ge=1, description="cores to use on this machine; all by default")
    train_workers: int | None = Field(
        None, ge=1, description="by default one per GPU, or one per core up to four"
    )


class Job(BaseModel, frozen=True, extra="forbid"):
    example: ClassVar[str]

    out: str = Field(min_length=1, description="folder for the results; the same command resumes")
    compute: Compute


class SlideJob(Job, frozen=True):
    data: str = Field(min_length=1, description="a slide (path or URL), a folder or a manifest")
    mpp: float | None = Field(
        None, gt=0, description="µm per pixel, for files whose own figure is missing or absurd"
    )


class AnnotatedJob(SlideJob, frozen=True):
    classes: dict[str, str] = Field(
        {}, description="your class names and ours, as '{GC: Ganglion cell, Nerve: Ignore}'"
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


class HcaTrain(TrainSettings, AnnotatedJob, frozen=True):
    """Trains a ganglion model on annotated slides. The out folder becomes its bundle."""

    example = "data=annotated.csv out=models/mine hold_out=[patient7]"

    model: str | None = Field(None, description="a bundle's folder, or starter, to continue from")
    hold_out: list[str] = Field([], description="patients to test on and not train on")
    leave_one_out: bool = Field(
        False, description="also train without each patient in turn, and test on that patient"
    )


class HcaEvaluate(AnnotatedJob, frozen=True):
    """Measures a ganglion model against annotated slides of patients that it has not seen."""

    example = "data=annotated.csv model=models/mine out=runs/evaluation"

    model: str = Field(description="a bundle's folder, or starter")
    levels_off: bool = Field(True, description="also measure with each level switched off")


JOBS: dict[str, type[Job]] = {
    "demo": Demo,
    "slides_inspect": SlidesInspect,
    "hca_train": HcaTrain,
    "hca_search": HcaSearch,
    "hca_evaluate": HcaEvaluate,
}
