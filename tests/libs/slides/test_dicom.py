import cv2
import numpy as np
import pydicom
import pytest
from pydicom import uid

from mucosa.libs.slides import open_slide
from mucosa.libs.slides.discovery import slides_in
from tests.helpers import difference, tissue

PICTURE = tissue(768, 1280, grain=8)
TILE_PX = 256


def dataset(**values):
    made = pydicom.Dataset()
    made.update(values)
    return made


@pytest.fixture
def folder(tmp_path):
    """Writes a series without suffixes, as on exported media, with levels padded to whole tiles."""
    folder = tmp_path / "DICOM"
    folder.mkdir()
    series = uid.generate_uid()
    for n in range(3):
        level = cv2.resize(PICTURE, None, fx=0.5**n, fy=0.5**n, interpolation=cv2.INTER_AREA)
        padding = [(0, -side % TILE_PX) for side in level.shape[:2]]
        level = np.pad(level, [*padding, (0, 0)], constant_values=255)
        height, width = level.shape[:2]
        tiles = level.reshape(height // TILE_PX, TILE_PX, -1, TILE_PX, 3).swapaxes(1, 2)
        measures = dataset(PixelSpacing=[0.0005 * 2**n] * 2)
        file = dataset(
            SOPClassUID=uid.VLWholeSlideMicroscopyImageStorage,
            SeriesInstanceUID=series,
            ImageType=["DERIVED", "PRIMARY", "VOLUME", "RESAMPLED" if n else "NONE"],
            DimensionOrganizationType="TILED_FULL",
            TotalPixelMatrixColumns=width,
            TotalPixelMatrixRows=height,
            SharedFunctionalGroupsSequence=[dataset(PixelMeasuresSequence=[measures])],
        )
        file.set_pixel_data(tiles.reshape(-1, TILE_PX, TILE_PX, 3), "RGB", 8)
        file.NumberOfFrames = height * width // TILE_PX**2
        file.save_as(folder / f"IM00000{n}", enforce_file_format=True)
    return folder


@pytest.mark.parametrize("mpp", [0.5, 1, 2])
def test_padded_levels_keep_their_scale(folder, mpp):
    slide = open_slide(folder)
    expected = cv2.resize(PICTURE, None, fx=0.5 / mpp, fy=0.5 / mpp, interpolation=cv2.INTER_AREA)
    assert difference(slide.read(slide.bounds(mpp), mpp), expected) < 1


def test_a_series_without_suffixes_is_listed_once(folder):
    (found,) = slides_in(folder.parent)
    assert open_slide(found).mpp == 0.5
