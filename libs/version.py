"""The release. Finished work is reused only by the release that did it."""

VERSION = "0.2.0"
