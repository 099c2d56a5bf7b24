"""Names for the arrays that pass between modules."""

from typing import Any

from numpy.typing import NDArray

# OpenCV's stubs forget dtypes, so these document rather than enforce them.
Array = NDArray[Any]
Rgb = NDArray[Any]  # uint8, (..., height, width, 3)
Mask = NDArray[Any]  # bool, (height, width)
Points = NDArray[Any]  # float, (n, 2): x, y
