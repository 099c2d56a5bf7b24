"""Open any slide or photograph, read regions at any scale, and find the tissue."""

from mucosa.libs.slides.geometry import Box
from mucosa.libs.slides.slide import Slide, SlideFile, open_slide

__all__ = ["Box", "Slide", "SlideFile", "open_slide"]
