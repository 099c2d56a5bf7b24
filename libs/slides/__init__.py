"""Opens any slide or photograph, reads regions at any scale, and finds the tissue."""

from mucosa.libs.slides.geometry import Box
from mucosa.libs.slides.slide import Slide, SlideFile, open_slide

__all__ = ["Box", "Slide", "SlideFile", "open_slide"]
