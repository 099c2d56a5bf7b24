"""Provides what every job needs: its config, workers, output folder and the Ray Train loop."""
