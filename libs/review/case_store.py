"""Copies a run's specimens into the database, where a later run cannot change them."""

import contextlib
import functools
from pathlib import Path
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError
from sqlalchemy import select
from sqlalchemy.exc import IntegrityError

from mucosa.libs.errors import InputError
from mucosa.libs.io.files import digest, fingerprint
from mucosa.libs.review.case import FILE, FOLDER, CountCase, SearchCase
from mucosa.libs.review.database import Database
from mucosa.libs.review.tables import Case, Picture

AnyCase = SearchCase | CountCase
_dossiers = TypeAdapter[AnyCase](Annotated[AnyCase, Field(discriminator="kind")])


def add_run(database: Database, folder: Path, name: str) -> list[int]:
    """The numbers of its cases. Those that are there already stay as they are."""
    summary, files = folder / "summary.json", sorted(folder.glob(f"{FOLDER}/*/{FILE}"))
    if not (summary.exists() and files):
        raise InputError(f"{name} is not the out= of a finished `hca search` or `eos count`")
    finished, numbers = fingerprint(summary), []
    for file in files:
        text = _read_inside(folder, file)
        try:
            dossier = _dossiers.validate_json(text)
        except ValidationError as error:
            raise InputError(f"{file.parent.name} in {name} is damaged; run it again") from error
        known = select(Case.id).filter_by(digest=digest(text))
        # Another process may be adding the same run.
        with contextlib.suppress(IntegrityError), database.session() as session:
            if session.scalar(known) is None:
                pictures = {
                    key: _read_inside(folder, folder / path)
                    for key, path in dossier.pictures.items()
                }
                if not summary.exists() or fingerprint(summary) != finished:
                    raise InputError(f"{name} is being written again; add it when that is done")
                case = Case(
                    digest=digest(text),
                    run=name,
                    kind=dossier.kind,
                    name=dossier.case,
                    specimen=dossier.specimen,
                    status=dossier.status,
                    dossier=text.decode(),
                )
                session.add(case)
                session.flush()
                session.add_all(
                    Picture(case_id=case.id, name=k, content=v) for k, v in pictures.items()
                )
        with database.session() as session:
            numbers.append(session.scalars(known).one())
    return numbers


@functools.lru_cache(maxsize=256)
def load_case(database: Database, case_id: int) -> AnyCase:
    """Raises SQLAlchemy's `NoResultFound` if there is no such case."""
    with database.session() as session:
        text = session.scalars(select(Case.dossier).filter_by(id=case_id)).one()
    return _dossiers.validate_json(text)


def _read_inside(folder: Path, file: Path) -> bytes:
    if not (file.is_file() and file.resolve().is_relative_to(folder.resolve())):
        raise InputError(f"{file.name} is missing from {folder.name}; run it again")
    return file.read_bytes()
