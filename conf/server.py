"""Defines a server's settings, as given to `mucosa serve` or as `args` in a Serve config file."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, PlainSerializer

# The URL may hold a password, so it is masked when a config is saved.
DatabaseUrl = Annotated[str | None, PlainSerializer(lambda url: url and "(not saved)")]
DATABASE_HELP = "postgresql://user@host/name; else SQLite in the server's folder"


class Served(BaseModel, frozen=True, extra="forbid"):
    """Holds one served model's bundle, and the resources and scaling of its replicas."""

    model: str | None = Field(None, description="a bundle's folder; empty leaves the model out")
    cpus: float = Field(0.25, ge=0, description="CPUs reserved per replica, which uses one core")
    gpus: float = Field(0, ge=0, le=1, description="share of a GPU for each replica")
    least: int = Field(0, ge=0, description="replicas kept when idle")
    most: int | None = Field(None, ge=1, description="most replicas; by default one per core")
    idle_s: float = Field(600, ge=0, description="seconds until an idle replica stops")
    queue: int = Field(128, ge=1, description="requests that may wait; more get a 503")


class ServerSettings(BaseModel, frozen=True, extra="forbid"):
    """Holds a server's folders, database and limits, and the models that it serves."""

    out: str = Field(min_length=1, description="folder for the database, uploads and jobs")
    roots: tuple[str, ...] = Field((), description="folders whose slides requests may name")
    runs: tuple[str, ...] = Field((), description="search and count results to review")
    database: DatabaseUrl = Field(None, description=DATABASE_HELP, repr=False)
    rules: Literal["safe", "paper"] = Field("safe", description="decision rules: safe or paper")
    largest_slide_gb: float = Field(20, ge=0, description="size limit of an upload")
    hca: Served = Served(model="starter")
    eos: Served = Served(model="starter")
    eoe: Served = Served()
    mrna: Served = Served()
