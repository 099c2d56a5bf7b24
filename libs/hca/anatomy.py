"""Names the cells and the layers of the bowel wall that the search knows."""

from mucosa.libs.cells.labels import LabelSet

GANGLION = "Ganglion cell"
IMMATURE = "Immature ganglion cell"

MUCOSA = "Mucosa"
SUBMUCOSA = "Submucosa"
MUSCULARIS = "Muscularis propria"
SEROSA = "Serosa"
MUSCULARIS_MUCOSAE = "Muscularis mucosae"
SQUAMOUS = "Squamous epithelium"
OTHER = "Other tissue"
# Every ganglion model knows these layers, and may know the three others.
MAIN_LAYERS = MUCOSA, SUBMUCOSA, MUSCULARIS, SEROSA

BOWEL = LabelSet(
    targets=(GANGLION, IMMATURE),
    layers=(*MAIN_LAYERS, MUSCULARIS_MUCOSAE, SQUAMOUS, OTHER),
    target_free_layers=(MUCOSA, SEROSA, SQUAMOUS),
)
# A point this near a cell's centre is on that cell.
CELL_RADIUS_UM = 15.0
