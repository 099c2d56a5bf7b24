"""What a slide's annotations say, checked against the slide and measured in microns."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from mucosa.libs.annotations import Shape, read_annotations
from mucosa.libs.arrays import Array, Mask, Points
from mucosa.libs.cells.peaks import distinct
from mucosa.libs.domain_shift import Appearance
from mucosa.libs.errors import InputError
from mucosa.libs.manifest import ManifestRow
from mucosa.libs.slides import Box, Slide, SlideFile
from mucosa.libs.slides.raster import Raster
from mucosa.libs.slides.tissue import appearance_of, blank_message, find_tissue

AREA_OF_INTEREST, NEGATIVE_AREA = "Area of interest", "Negative area"
UNCERTAIN, LOOK_ALIKE, IGNORE = "Uncertain", "Look-alike", "Ignore"
# An outline wider than this goes around a group of cells, not one.
WIDEST_CELL_UM = 150
# Beside a larger part of the same outline, a smaller one is a slip of the brush.
SMALLEST_CELL_UM2 = 20
# Two marks nearer than this are on one cell.
SAME_MARK_UM = 3
# The classes of what Mucosa exports to a viewer, which nobody has checked.
UNCHECKED = re.compile(r".* candidate(, .*)?|peak field")


@dataclass(frozen=True)
class LabelSet:
    targets: tuple[str, ...]
    layers: tuple[str, ...]
    target_free_layers: tuple[str, ...]

    @property
    def classes(self) -> tuple[str, ...]:
        areas = AREA_OF_INTEREST, NEGATIVE_AREA, *self.layers
        return (*self.targets, UNCERTAIN, LOOK_ALIKE, *areas, IGNORE)


@dataclass(frozen=True)
class LabelledSlide:
    entry: ManifestRow
    file: SlideFile
    tissue: Raster
    cells: Points
    cell_classes: Array
    uncertain: Points
    # Things that resemble a target and are none.
    look_alikes: Points
    # Where every target is marked, so that the rest is negative.
    marked: BaseGeometry
    # That, and the layers that hold no targets.
    known: BaseGeometry
    layers: dict[str, BaseGeometry]
    # How many of a model's own shapes were left in the file, and were ignored.
    unchecked: int = 0
    appearance: Appearance = field(default_factory=dict)

    def tissue_points(self, area: BaseGeometry) -> Points:
        """The centre of each pixel of the tissue mask that lies in `area`."""
        points = (np.argwhere(self.tissue.values)[:, ::-1] + 0.5) * self.tissue.mpp
        inside: Points = points[covers(area, points)]
        return inside

    def within(self, area: BaseGeometry) -> "LabelledSlide":
        """As if nothing outside `area` were annotated."""
        inside = covers(area, self.cells)
        return replace(
            self,
            cells=self.cells[inside],
            cell_classes=self.cell_classes[inside],
            uncertain=np.vstack([self.uncertain, self.cells[~inside]]),
            look_alikes=self.look_alikes[covers(area, self.look_alikes)],
            marked=self.marked & area,
            known=self.known & area,
            layers={name: layer & area for name, layer in self.layers.items()},
        )

    def is_false_alarm(self, points: Points, radius_um: float) -> Mask:
        clear = distances(points, np.vstack([self.cells, self.uncertain])) > radius_um
        return covers(self.known, points) & clear


def covers(area: BaseGeometry, points: Points) -> Mask:
    shapely.prepare(area)
    return shapely.intersects_xy(area, points[..., 0], points[..., 1])


def distances(points: Points, others: Points) -> Array:
    """From each point to the nearest of `others`; infinite if there are none."""
    from scipy.spatial import KDTree  # slow to import, and a search does without it

    nearest: Array = KDTree(others).query(points)[0]
    return nearest


def read_labels(
    entry: ManifestRow, fallback_mpp: float | None, label_set: LabelSet, renames: Mapping[str, str]
) -> LabelledSlide:
    """Raises `InputError` for anything that would teach a net something untrue."""
    slide = entry.file(fallback_mpp).open()
    slide.require_cell_detail()
    if entry.annotations is None and not entry.complete:
        raise InputError(f"{entry.name} has no annotations; name them in the manifest")
    shapes = read_annotations(entry.annotations, slide.pyramid.origin) if entry.annotations else []
    source = (entry.annotations or entry.path).name
    classed = _classify(shapes, source, label_set, renames)
    if not classed and not entry.complete:
        but = f" but {len(shapes)} unchecked candidates" if shapes else ""
        raise InputError(f"{source} holds no annotations{but}")
    parts = _by_class(classed, slide, source, label_set)
    whole = shapely.box(0, 0, slide.width * slide.mpp, slide.height * slide.mpp)

    def area(*labels: str) -> BaseGeometry:
        outlines = [part for label in labels for part in parts[label] if part.area]
        return shapely.union_all(outlines).intersection(whole)

    def centres(*labels: str) -> Points:
        return shapely.get_coordinates([each.centroid for label in labels for each in parts[label]])

    cells = centres(*label_set.targets)
    cell_classes = np.array([name for name in label_set.targets for _ in parts[name]], str)
    once = distinct(cells, SAME_MARK_UM)
    if contradictions := int(covers(area(NEGATIVE_AREA), cells).sum()):
        raise InputError(f"{source} marks {contradictions} cells inside a negative area")
    marked = (whole if entry.complete else area(AREA_OF_INTEREST, NEGATIVE_AREA)) - area(UNCERTAIN)
    found = find_tissue(slide)
    tissue = found.sections
    if not tissue.values.any():
        raise InputError(blank_message(slide.name))
    labelled = LabelledSlide(
        entry=entry,
        file=found.file,
        tissue=Raster(tissue.values > 0, tissue.mpp),
        cells=cells[once],
        cell_classes=cell_classes[once],
        uncertain=centres(UNCERTAIN),
        look_alikes=centres(LOOK_ALIKE),
        marked=marked,
        known=marked | (area(*label_set.target_free_layers) - area(UNCERTAIN)),
        layers={name: area(name) for name in label_set.layers if parts[name]},
        unchecked=len(shapes) - len(classed),
        appearance=appearance_of(found),
    )
    _require_readable(slide, np.vstack([cells, labelled.tissue_points(labelled.known)]))
    return labelled


def require_examples(slides: Sequence[LabelledSlide], label_set: LabelSet) -> None:
    if not any(len(slide.cells) for slide in slides):
        raise InputError(f"no '{label_set.targets[0]}' is annotated on the training slides")
    if all(slide.known.is_empty for slide in slides):
        raise InputError(f"nothing is known to be background; mark an '{AREA_OF_INTEREST}'")


def _classify(
    shapes: list[Shape], source: str, label_set: LabelSet, renames: Mapping[str, str]
) -> list[Shape]:
    """Labels each shape with its class of the vocabulary, and drops the unchecked candidates."""
    classes = {name.casefold(): name for name in label_set.classes}
    classes |= {old.casefold(): classes[new.casefold()] for old, new in renames.items()}
    keys = {each.label: each.label.strip().casefold() for each in shapes}
    # A misspelt class inside an area of interest would be learned as background.
    if unknown := [
        n for n, key in keys.items() if not (key in classes or UNCHECKED.fullmatch(key))
    ]:
        names = ", ".join(f"'{name}'" if name else "'' (unclassified)" for name in sorted(unknown))
        raise InputError(
            f"{source} has shapes of no known class: {names}; map each to one of "
            f"{', '.join(label_set.classes)}, as in classes='{{GC: {label_set.targets[0]}}}'"
        )
    return [
        replace(each, label=label) for each in shapes if (label := classes.get(keys[each.label]))
    ]


def _by_class(
    shapes: list[Shape], slide: Slide, source: str, label_set: LabelSet
) -> dict[str, list[BaseGeometry]]:
    """Returns the separate points and outlines of each class, in microns."""
    bounds = shapely.box(0, 0, slide.width * slide.mpp, slide.height * slide.mpp)
    parts: dict[str, list[BaseGeometry]] = defaultdict(list)
    for shape in (each for each in shapes if each.label != IGNORE):
        label, geometry = shape.label, shapely.transform(shape.geometry, lambda xy: xy * slide.mpp)
        is_cell = label in label_set.targets
        for part in _cell_outlines(geometry) if is_cell else shapely.get_parts(geometry):
            x, y = shapely.get_coordinates(part.centroid)[0] / slide.mpp
            has = f"{source} has '{label}' at x={x:.0f}, y={y:.0f}"
            if not bounds.intersects(part.centroid if is_cell else part):
                raise InputError(
                    f"{has}, outside {slide.name} ({slide.width} × {slide.height} px); "
                    "does it belong to another slide?"
                )
            if isinstance(part, shapely.LineString):
                raise InputError(f"{has} as an open line; draw a point or a closed outline")
            if not (part.area or is_cell or label in (UNCERTAIN, LOOK_ALIKE)):
                raise InputError(f"{has} as a point; draw its outline")
            if is_cell and 2 * shapely.minimum_bounding_radius(part) > WIDEST_CELL_UM:
                raise InputError(f"{has} over {WIDEST_CELL_UM} µm wide; mark each cell")
            parts[label].append(part)
    return parts


def _cell_outlines(geometry: BaseGeometry) -> list[BaseGeometry]:
    """Splits a shape into its cells. Parts of an outline that touch are one cell."""
    if not isinstance(geometry, shapely.MultiPolygon):
        return list(shapely.get_parts(geometry))
    largest, *others = sorted(shapely.get_parts(geometry.buffer(0.1)), key=lambda each: -each.area)
    return [largest, *(each for each in others if each.area >= SMALLEST_CELL_UM2)]


def _require_readable(slide: Slide, points_um: Points) -> None:
    """Damage should stop one slide now, not a whole run in its tenth minute."""
    side = 1024
    for column, row in np.unique((points_um / slide.mpp // side).astype(int), axis=0).tolist():
        slide.read(Box(column * side, row * side, side, side))
