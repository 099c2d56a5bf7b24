"""An esophageal biopsy, as the count knows it."""

from mucosa.libs.cells.labels import LabelSet

EOSINOPHIL = "Eosinophil"
# Without examples of other tissue, a segmenter takes stomach and bowel for epithelium.
EPITHELIUM, STROMA, OTHER = "Squamous epithelium", "Stroma", "Other tissue"

ESOPHAGUS = LabelSet(
    targets=(EOSINOPHIL,), layers=(EPITHELIUM, STROMA, OTHER), target_free_layers=()
)
