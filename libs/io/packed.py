"""Lets a pydantic model hold an array, which is compressed only when it is written as JSON."""

import base64
import io
from typing import Annotated

import numpy as np
import pyarrow as pa
import simplejpeg
from pydantic import PlainSerializer, PlainValidator

from mucosa.libs.arrays import Array, Rgb

CODEC = "zstd"
JPEG_QUALITY = 90


def _pack(values: Array) -> str:
    raw = io.BytesIO()
    np.save(raw, values, allow_pickle=False)
    packed = pa.BufferOutputStream()
    with pa.CompressedOutputStream(packed, CODEC) as stream:
        stream.write(raw.getbuffer())
    return base64.b64encode(packed.getvalue()).decode()


def _unpack(value: Array | str) -> Array:
    if not isinstance(value, str):
        return value
    stream = pa.CompressedInputStream(pa.BufferReader(base64.b64decode(value)), CODEC)
    values: Array = np.load(io.BytesIO(stream.read()))
    return values


def _pack_rgb(pixels: Rgb) -> str:
    jpeg = simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), JPEG_QUALITY)
    return base64.b64encode(jpeg).decode()


def _unpack_rgb(value: Rgb | str) -> Rgb:
    if not isinstance(value, str):
        return value
    return np.asarray(simplejpeg.decode_jpeg(base64.b64decode(value)))


# This loses a little, so it is only for pictures that people look at.
PackedRgb = Annotated[
    Rgb, PlainValidator(_unpack_rgb), PlainSerializer(_pack_rgb, when_used="json")
]
PackedArray = Annotated[Array, PlainValidator(_unpack), PlainSerializer(_pack, when_used="json")]
