"""Renders a case's printable report."""

from sqlalchemy import select

from mucosa.libs.errors import InputError
from mucosa.libs.hca.specimen import SET_SIZE
from mucosa.libs.reports.page import render
from mucosa.libs.review.case import CountCase
from mucosa.libs.review.case_store import load_case
from mucosa.libs.review.database import Database
from mucosa.libs.review.marks import counted_cells, current_marks
from mucosa.libs.review.reading import describe_outcome
from mucosa.libs.review.tables import Case, Conclusion, Mark, Picture, User
from mucosa.libs.review.users import Role

MAX_OVERVIEWS = 6


def case_report(database: Database, case_id: int, viewer: User) -> str:
    """Returns the report as HTML, with the viewer's own reading, or for an admin with everyone's.

    The report of a search is refused to a reviewer who has not signed it. It shows the set that
    the visible readings scored highest.
    """
    case = load_case(database, case_id)
    is_admin = viewer.role == Role.ADMIN
    user_filter = [] if is_admin else [User.id == viewer.id]
    signed = (
        select(User, Conclusion).join(Conclusion).where(Conclusion.case_id == case_id, *user_filter)
    )
    corrected_counts = {}  # by reviewer's name
    captions = {}  # by picture's name
    with database.session() as session:
        readings = [
            (user, conclusion, describe_outcome(conclusion.outcome, conclusion.adequacy, user.role))
            for user, conclusion in session.execute(signed.order_by(Conclusion.id))
        ]
        if isinstance(case, CountCase):
            captions["field.jpg"] = "The peak field"
            reviewers = select(User).join(Mark).where(Mark.case_id == case_id, *user_filter)
            for user in session.scalars(reviewers.distinct()).all():
                marks = current_marks(session, case_id, user.id, case)
                corrected_counts[user.name] = len(counted_cells(case, marks))
        elif not is_admin and not readings:
            raise InputError("sign your reading first")
        else:
            totals = [
                sum(conclusion.scores[index] or 0 for _, conclusion, _ in readings)
                for index in range(case.result.sets)
            ]
            best_set = totals.index(max(totals)) if totals else 0
            for offset in range(SET_SIZE):
                captions[f"image-{best_set * SET_SIZE + offset + 1}.jpg"] = f"Set {best_set + 1}"
        for index, slide in enumerate(case.slides[:MAX_OVERVIEWS]):
            captions[f"overview-{index}.jpg"] = slide.name
        stored = select(Picture).where(Picture.case_id == case_id, Picture.name.in_(captions))
        contents = {picture.name: picture.content for picture in session.scalars(stored)}
        return render(
            "case",
            row=session.get_one(Case, case_id),
            case=case,
            readings=readings,
            corrected_counts=corrected_counts,
            pictures=[
                (caption, contents[name]) for name, caption in captions.items() if name in contents
            ],
        )
