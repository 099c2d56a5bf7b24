"""Names the cell and the layers of an esophageal biopsy."""

from mucosa.libs.cells.labels import LabelSet

EOSINOPHIL = "Eosinophil"
EPITHELIUM = "Squamous epithelium"
STROMA = "Stroma"
# Without examples of other tissue, a segmenter takes stomach and bowel for epithelium.
OTHER = "Other tissue"

ESOPHAGUS = LabelSet(
    targets=(EOSINOPHIL,), layers=(EPITHELIUM, STROMA, OTHER), target_free_layers=()
)
