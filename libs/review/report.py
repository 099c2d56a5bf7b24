"""A case's printable report."""

from sqlalchemy import select

from mucosa.libs.errors import InputError
from mucosa.libs.hca.specimen import SET_SIZE
from mucosa.libs.reports.page import render
from mucosa.libs.review.case import CountCase
from mucosa.libs.review.case_store import load_case
from mucosa.libs.review.database import Database
from mucosa.libs.review.marks import counted_cells, standing_marks
from mucosa.libs.review.reading import in_words
from mucosa.libs.review.tables import Case, Conclusion, Mark, Picture, User
from mucosa.libs.review.users import Role

MOST_OVERVIEWS = 6


def case_report(database: Database, case_id: int, viewer: User) -> str:
    """With the viewer's own reading; an admin gets everyone's."""
    dossier, counts, wanted = load_case(database, case_id), {}, {}
    visible = [] if viewer.role == Role.ADMIN else [User.id == viewer.id]
    signed = (
        select(User, Conclusion).join(Conclusion).where(Conclusion.case_id == case_id, *visible)
    )
    with database.session() as session:
        readings = [
            (user, each, in_words(each.outcome, each.adequacy, user.role))
            for user, each in session.execute(signed.order_by(Conclusion.id))
        ]
        if isinstance(dossier, CountCase):
            wanted["field.jpg"] = "The peak field"
            markers = select(User).join(Mark).where(Mark.case_id == case_id, *visible).distinct()
            for user in session.scalars(markers).all():
                marks = standing_marks(session, case_id, user.id, dossier)
                counts[user.name] = len(counted_cells(dossier, marks))
        elif visible and not readings:
            raise InputError("sign your reading first")
        else:
            totals = [
                sum(each.scores[index] or 0 for _, each, _ in readings)
                for index in range(dossier.result.sets)
            ]
            best = totals.index(max(totals)) if totals else 0
            for place in range(SET_SIZE):
                wanted[f"image-{best * SET_SIZE + place + 1}.jpg"] = f"Set {best + 1}"
        for index, sheet in enumerate(dossier.slides[:MOST_OVERVIEWS]):
            wanted[f"overview-{index}.jpg"] = sheet.name
        stored = select(Picture).where(Picture.case_id == case_id, Picture.name.in_(wanted))
        found = {each.name: each.content for each in session.scalars(stored)}
        return render(
            "case",
            case=session.get_one(Case, case_id),
            dossier=dossier,
            readings=readings,
            counts=counts,
            pictures=[(caption, found[name]) for name, caption in wanted.items() if name in found],
        )
