"""Computes the peak eosinophil count of an esophageal biopsy, with the nets of `libs.cells`."""
