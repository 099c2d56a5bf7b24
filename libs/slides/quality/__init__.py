"""Measures a scan's quality: its focus, its artefacts, and its stain and scale."""
