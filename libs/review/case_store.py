"""Copies a run's cases into the database, where a later run cannot change them."""

import contextlib
import functools
from pathlib import Path
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError
from sqlalchemy import select
from sqlalchemy.exc import IntegrityError

from mucosa.libs.errors import InputError
from mucosa.libs.io.files import digest, fingerprint
from mucosa.libs.review.case import CASE_FILE, CASES_FOLDER, CountCase, SearchCase
from mucosa.libs.review.database import Database
from mucosa.libs.review.tables import Case, Picture

AnyCase = SearchCase | CountCase
_case_adapter = TypeAdapter[AnyCase](Annotated[AnyCase, Field(discriminator="kind")])


def add_run(database: Database, folder: Path, name: str) -> list[int]:
    """Adds the cases in a run's folder to the database, and returns their ids.

    A case that is there already stays as it is. `name` is what the worklist calls the run.
    """
    summary = folder / "summary.json"
    files = sorted(folder.glob(f"{CASES_FOLDER}/*/{CASE_FILE}"))
    if not (summary.exists() and files):
        raise InputError(f"{name} is not the out= of a finished `hca search` or `eos count`")
    summary_fingerprint = fingerprint(summary)
    case_ids = []
    for file in files:
        text = _read_inside(folder, file)
        try:
            case = _case_adapter.validate_json(text)
        except ValidationError as error:
            raise InputError(f"{file.parent.name} in {name} is damaged; run it again") from error
        id_query = select(Case.id).filter_by(digest=digest(text))
        # Another process may be adding the same run.
        with contextlib.suppress(IntegrityError), database.session() as session:
            if session.scalar(id_query) is None:
                pictures = {
                    key: _read_inside(folder, folder / path) for key, path in case.pictures.items()
                }
                if not summary.exists() or fingerprint(summary) != summary_fingerprint:
                    raise InputError(f"{name} is being written again; add it when that is done")
                row = Case(
                    digest=digest(text),
                    run=name,
                    kind=case.kind,
                    name=case.case,
                    specimen=case.specimen,
                    status=case.status,
                    dossier=text.decode(),
                )
                session.add(row)
                session.flush()
                session.add_all(
                    Picture(case_id=row.id, name=key, content=content)
                    for key, content in pictures.items()
                )
        with database.session() as session:
            case_ids.append(session.scalars(id_query).one())
    return case_ids


@functools.lru_cache(maxsize=256)
def load_case(database: Database, case_id: int) -> AnyCase:
    """Returns a stored case, or raises SQLAlchemy's `NoResultFound` if there is none."""
    with database.session() as session:
        text = session.scalars(select(Case.dossier).filter_by(id=case_id)).one()
    return _case_adapter.validate_json(text)


def _read_inside(folder: Path, file: Path) -> bytes:
    """Reads a file, and refuses one that is missing or that resolves outside the folder."""
    if not (file.is_file() and file.resolve().is_relative_to(folder.resolve())):
        raise InputError(f"{file.name} is missing from {folder.name}; run it again")
    return file.read_bytes()
