"""The bowel wall, as the search knows it."""

from mucosa.libs.cells.labels import Vocabulary

GANGLION, IMMATURE = "Ganglion cell", "Immature ganglion cell"
MUCOSA, SUBMUCOSA, MUSCULARIS, SEROSA = "Mucosa", "Submucosa", "Muscularis propria", "Serosa"

BOWEL = Vocabulary(
    targets=(GANGLION, IMMATURE),
    layers=(MUCOSA, SUBMUCOSA, MUSCULARIS, SEROSA),
    target_free_layers=(MUCOSA, SEROSA),
)
# A point this near a cell's centre is on that cell.
CELL_RADIUS_UM = 15.0
