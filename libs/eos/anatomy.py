"""An esophageal biopsy, as the count knows it."""

from mucosa.libs.cells.labels import Vocabulary

EOSINOPHIL = "Eosinophil"
# Without examples of other tissue, a segmenter takes stomach and bowel for epithelium.
EPITHELIUM, STROMA, OTHER = "Squamous epithelium", "Stroma", "Other tissue"

ESOPHAGUS = Vocabulary(
    targets=(EOSINOPHIL,), layers=(EPITHELIUM, STROMA, OTHER), target_free_layers=()
)
