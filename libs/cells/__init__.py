"""Layer segmentation and point detection, for any tissue and any cell."""
