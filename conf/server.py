"""What a server can be told, by `mucosa serve` or by the `args` of a Serve config file."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, PlainSerializer

# It may hold a password, and configs are saved.
DatabaseUrl = Annotated[str | None, PlainSerializer(lambda url: url and "(not saved)")]
DATABASE_HELP = "postgresql://user@host/name; else SQLite in the server's folder"


class Served(BaseModel, frozen=True, extra="forbid"):
    model: str | None = Field(None, description="a bundle's folder; empty leaves the model out")
    cpus: float = Field(0.25, ge=0, description="that Ray sets aside for a replica, which uses one")
    gpus: float = Field(0, ge=0, le=1, description="share of a GPU for each replica")
    least: int = Field(0, ge=0, description="replicas that stay when idle")
    most: int | None = Field(None, ge=1, description="replicas under load; by default one per core")
    idle_s: float = Field(600, ge=0, description="after this, an idle replica stops")
    queue: int = Field(128, ge=1, description="requests that may wait; more get a 503")


class ServerSettings(BaseModel, frozen=True, extra="forbid"):
    out: str = Field(min_length=1, description="folder for the database, uploads and jobs")
    roots: tuple[str, ...] = Field((), description="folders whose slides requests may name")
    runs: tuple[str, ...] = Field((), description="out= of searches and counts, to review")
    database: DatabaseUrl = Field(None, description=DATABASE_HELP, repr=False)
    rules: Literal["safe", "paper"] = Field("safe", description="decision rules: safe or paper")
    largest_slide_gb: float = Field(20, ge=0, description="that may be uploaded")
    hca: Served = Served(model="starter")
    eos: Served = Served(model="starter")
    eoe: Served = Served()
    mrna: Served = Served()
