"""Reads a slide's annotations, checks them against the slide, and converts them to microns."""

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
from mucosa.libs.manifest import ManifestEntry
from mucosa.libs.slides import Box, Slide, SlideFile
from mucosa.libs.slides.raster import Raster
from mucosa.libs.slides.tissue import appearance_of, blank_message, find_tissue

AREA_OF_INTEREST = "Area of interest"
NEGATIVE_AREA = "Negative area"
UNCERTAIN = "Uncertain"
LOOK_ALIKE = "Look-alike"
IGNORE = "Ignore"
# An outline wider than this goes around a group of cells, not one.
WIDEST_CELL_UM = 150
# Any part of a cell's outline below this area, other than its largest, is a stray brush stroke.
MIN_CELL_UM2 = 20
# Two marks nearer than this are on one cell.
SAME_MARK_UM = 3
# These are the classes of the shapes that Mucosa exports to a viewer, which nobody has checked.
UNCHECKED = re.compile(r".* candidate(, .*)?|peak field")


@dataclass(frozen=True)
class LabelSet:
    """Names a task's classes: its target cells, its layers, and the layers without targets."""

    targets: tuple[str, ...]
    layers: tuple[str, ...]
    target_free_layers: tuple[str, ...]

    @property
    def classes(self) -> tuple[str, ...]:
        """Returns every class that an annotation may have."""
        areas = AREA_OF_INTEREST, NEGATIVE_AREA, *self.layers
        return (*self.targets, UNCERTAIN, LOOK_ALIKE, *areas, IGNORE)


@dataclass(frozen=True)
class LabelledSlide:
    """Holds a slide with its checked labels. All points and areas are in microns."""

    entry: ManifestEntry
    file: SlideFile
    tissue: Raster
    cells: Points
    cell_classes: Array
    uncertain: Points
    # These resemble a target, but are not one.
    look_alikes: Points
    # In this area every target is marked, so the rest of it is negative.
    marked: BaseGeometry
    # This is `marked` together with the layers that hold no targets.
    known: BaseGeometry
    layers: dict[str, BaseGeometry]
    # This many of a model's own shapes were left in the file, and were ignored.
    unchecked: int = 0
    appearance: Appearance = field(default_factory=dict)

    def tissue_points_um(self, area: BaseGeometry) -> Points:
        """Returns the centre, in microns, of each tissue pixel of the mask that lies in `area`."""
        centres_um = (np.argwhere(self.tissue.values)[:, ::-1] + 0.5) * self.tissue.mpp
        inside_um: Points = centres_um[covers(area, centres_um)]
        return inside_um

    def within(self, area: BaseGeometry) -> "LabelledSlide":
        """Returns the slide as if only `area` were annotated.

        The cells outside it become uncertain, so that they are never taken for background.
        """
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

    def is_false_alarm(self, points_um: Points, radius_um: float) -> Mask:
        """Marks the points in `known` with no sure or uncertain cell within `radius_um`."""
        is_clear = distances(points_um, np.vstack([self.cells, self.uncertain])) > radius_um
        return covers(self.known, points_um) & is_clear


def covers(area: BaseGeometry, points: Points) -> Mask:
    """Marks the points that lie inside `area` or on its boundary."""
    shapely.prepare(area)
    return shapely.intersects_xy(area, points[..., 0], points[..., 1])


def distances(points: Points, others: Points) -> Array:
    """Returns the distance from each point to the nearest of `others`, or infinity if none."""
    from scipy.spatial import KDTree  # It is slow to import, and a search does without it.

    nearest: Array = KDTree(others).query(points)[0]
    return nearest


def read_labels(
    entry: ManifestEntry,
    fallback_mpp: float | None,
    label_set: LabelSet,
    renames: Mapping[str, str],
) -> LabelledSlide:
    """Reads and checks the annotations of one slide.

    `renames` maps the file's own class names to those of `label_set`. Raises `InputError` for
    anything that would teach a net something untrue.
    """
    slide = entry.file(fallback_mpp).open()
    slide.require_cell_detail()
    if entry.annotations is None and not entry.complete:
        raise InputError(f"{entry.name} has no annotations; name them in the manifest")
    shapes = read_annotations(entry.annotations, slide.pyramid.origin) if entry.annotations else []
    source = (entry.annotations or entry.path).name
    classified = _classify(shapes, source, label_set, renames)
    if not classified and not entry.complete:
        detail = f" but {len(shapes)} unchecked candidates" if shapes else ""
        raise InputError(f"{source} holds no annotations{detail}")
    parts = _by_class(classified, slide, source, label_set)
    whole = shapely.box(0, 0, slide.width * slide.mpp, slide.height * slide.mpp)

    def area(*labels: str) -> BaseGeometry:
        outlines = [part for label in labels for part in parts[label] if part.area]
        return shapely.union_all(outlines).intersection(whole)

    def centres_um(*labels: str) -> Points:
        return shapely.get_coordinates([part.centroid for label in labels for part in parts[label]])

    cells_um = centres_um(*label_set.targets)
    cell_classes = np.array([name for name in label_set.targets for _ in parts[name]], str)
    is_distinct = distinct(cells_um, SAME_MARK_UM)
    contradictions = int(covers(area(NEGATIVE_AREA), cells_um).sum())
    if contradictions:
        raise InputError(f"{source} marks {contradictions} cells inside a negative area")
    marked = (whole if entry.complete else area(AREA_OF_INTEREST, NEGATIVE_AREA)) - area(UNCERTAIN)
    tissue = find_tissue(slide)
    if not tissue.sections.values.any():
        raise InputError(blank_message(slide.name))
    labelled = LabelledSlide(
        entry=entry,
        file=tissue.file,
        tissue=Raster(tissue.sections.values > 0, tissue.sections.mpp),
        cells=cells_um[is_distinct],
        cell_classes=cell_classes[is_distinct],
        uncertain=centres_um(UNCERTAIN),
        look_alikes=centres_um(LOOK_ALIKE),
        marked=marked,
        known=marked | (area(*label_set.target_free_layers) - area(UNCERTAIN)),
        layers={name: area(name) for name in label_set.layers if parts[name]},
        unchecked=len(shapes) - len(classified),
        appearance=appearance_of(tissue),
    )
    _require_readable(slide, np.vstack([cells_um, labelled.tissue_points_um(labelled.known)]))
    return labelled


def require_examples(slides: Sequence[LabelledSlide], label_set: LabelSet) -> None:
    """Raises `InputError` unless the slides have both a labelled cell and known background."""
    if not any(len(slide.cells) for slide in slides):
        raise InputError(f"no '{label_set.targets[0]}' is annotated on the training slides")
    if all(slide.known.is_empty for slide in slides):
        raise InputError(f"nothing is known to be background; mark an '{AREA_OF_INTEREST}'")


def _classify(
    shapes: list[Shape], source: str, label_set: LabelSet, renames: Mapping[str, str]
) -> list[Shape]:
    """Gives each shape its class from the label set, and drops the unchecked candidates."""
    classes = {name.casefold(): name for name in label_set.classes}
    classes |= {
        " ".join(old.split()).casefold(): classes[new.casefold()] for old, new in renames.items()
    }
    keys = {shape.label: " ".join(shape.label.split()).casefold() for shape in shapes}
    # A misspelt class inside an area of interest would be learned as background.
    unknown = [
        name for name, key in keys.items() if not (key in classes or UNCHECKED.fullmatch(key))
    ]
    if unknown:
        names = ", ".join(f"'{name}'" if name else "'' (unclassified)" for name in sorted(unknown))
        raise InputError(
            f"{source} has shapes of no known class: {names}; map each to one of "
            f"{', '.join(label_set.classes)}, as in classes='{{GC: {label_set.targets[0]}}}'"
        )
    return [
        replace(shape, label=classes[keys[shape.label]])
        for shape in shapes
        if keys[shape.label] in classes
    ]


def _by_class(
    shapes: list[Shape], slide: Slide, source: str, label_set: LabelSet
) -> dict[str, list[BaseGeometry]]:
    """Returns the separate points and outlines of each class, in microns."""
    bounds = shapely.box(0, 0, slide.width * slide.mpp, slide.height * slide.mpp)
    parts: dict[str, list[BaseGeometry]] = defaultdict(list)
    for shape in shapes:
        label = shape.label
        if label == IGNORE:
            continue
        geometry = shapely.transform(shape.geometry, lambda xy: xy * slide.mpp)
        is_cell = label in label_set.targets
        for part in _cell_outlines(geometry) if is_cell else shapely.get_parts(geometry):
            x, y = shapely.get_coordinates(part.centroid)[0] / slide.mpp
            where = f"{source} has '{label}' at x={x:.0f}, y={y:.0f}"
            if not bounds.intersects(part.centroid if is_cell else part):
                raise InputError(
                    f"{where}, outside {slide.name} ({slide.width} × {slide.height} px); "
                    "does it belong to another slide?"
                )
            if isinstance(part, shapely.LineString):
                raise InputError(f"{where} as an open line; draw a point or a closed outline")
            if not (part.area or is_cell or label in (UNCERTAIN, LOOK_ALIKE)):
                raise InputError(f"{where} as a point; draw its outline")
            if is_cell and 2 * shapely.minimum_bounding_radius(part) > WIDEST_CELL_UM:
                raise InputError(f"{where} over {WIDEST_CELL_UM} µm wide; mark each cell")
            parts[label].append(part)
    return parts


def _cell_outlines(geometry: BaseGeometry) -> list[BaseGeometry]:
    """Splits a shape into its cells. Parts of an outline that touch are one cell."""
    if not isinstance(geometry, shapely.MultiPolygon):
        return list(shapely.get_parts(geometry))
    largest, *others = sorted(shapely.get_parts(geometry.buffer(0.1)), key=lambda part: -part.area)
    return [largest, *(part for part in others if part.area >= MIN_CELL_UM2)]


def _require_readable(slide: Slide, points_um: Points) -> None:
    """Reads the slide around the points, to find any damage now.

    Damage then stops one slide, and not a whole run in its tenth minute.
    """
    side_px = 1024
    for column, row in np.unique((points_um / slide.mpp // side_px).astype(int), axis=0).tolist():
        slide.read(Box(column * side_px, row * side_px, side_px, side_px))
