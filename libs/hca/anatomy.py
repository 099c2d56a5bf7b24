"""The bowel wall, as the search knows it."""

from mucosa.libs.cells.labels import LabelSet

GANGLION, IMMATURE = "Ganglion cell", "Immature ganglion cell"
MUCOSA, SUBMUCOSA, MUSCULARIS, SEROSA = "Mucosa", "Submucosa", "Muscularis propria", "Serosa"
MUSCULARIS_MUCOSAE, SQUAMOUS, OTHER = "Muscularis mucosae", "Squamous epithelium", "Other tissue"
# Every ganglion model knows these layers, and may know the three others.
MAIN_LAYERS = MUCOSA, SUBMUCOSA, MUSCULARIS, SEROSA

BOWEL = LabelSet(
    targets=(GANGLION, IMMATURE),
    layers=(*MAIN_LAYERS, MUSCULARIS_MUCOSAE, SQUAMOUS, OTHER),
    target_free_layers=(MUCOSA, SEROSA, SQUAMOUS),
)
# A point this near a cell's centre is on that cell.
CELL_RADIUS_UM = 15.0
