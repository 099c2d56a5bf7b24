"""The peak eosinophil count: the ganglion search's machinery, set up for another cell."""
