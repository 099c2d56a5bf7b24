"""Turns the bytes of a file that a person saved into text."""

from bs4.dammit import UnicodeDammit


def decode_text(content: bytes) -> str:
    """Reads UTF-8, UTF-16 with its byte order mark, and Windows-1252."""
    return UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
