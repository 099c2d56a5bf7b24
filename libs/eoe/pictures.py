"""Draws the classifier's heat maps, and the paper's figures."""

from collections.abc import Mapping

import cv2
import numpy as np
import simplejpeg

from mucosa.libs.eoe.scoring import PatchScores
from mucosa.libs.reports.charts import escape_label, panels, png
from mucosa.libs.reports.pictures import jpeg, overlay_heatmap

Histograms = tuple[list[int], list[int]]


def heat_map(patch_scores: PatchScores) -> bytes:
    """Returns a JPEG of the image, tinted by the mean probability of the patches on each pixel."""
    preview = simplejpeg.decode_jpeg(patch_scores.preview)
    image_width, _ = patch_scores.size
    scale = preview.shape[1] / image_width
    totals = np.zeros((*preview.shape[:2], 2), np.float32)
    boxes = np.rint(patch_scores.boxes * scale).astype(int).tolist()
    for (x, y, width, height), probability in zip(boxes, patch_scores.probabilities, strict=True):
        totals[y : y + max(1, height), x : x + max(1, width)] += probability, 1
    total, count = cv2.split(totals)
    return jpeg(overlay_heatmap(preview, total / count.clip(1), count > 0))


def roc_space(points: Mapping[str, tuple[float, float]]) -> bytes:
    """Plots each method in ROC space as a PNG, from its true positive and true negative rate."""
    axes = panels(1, 1, 5.2)
    chart = axes[0, 0]
    for accuracy in (0.5, 0.85):
        offset = 2 * accuracy - 1
        chart.plot([0, 1 - offset], [offset, 1], color="#9ab", linewidth=1)
        chart.annotate(f"{accuracy:.0%}", ((1 - offset) / 2, (1 + offset) / 2), color="#567")
    for marker, (name, (tpr, tnr)) in zip("osD^vP*X", points.items(), strict=False):
        chart.plot(1 - tnr, tpr, marker, label=escape_label(name), markersize=8, clip_on=False)
    chart.set(
        xlabel="1 − true negative rate", ylabel="true positive rate", xlim=(0, 1), ylim=(0, 1)
    )
    chart.set_title("ROC space, with lines of equal balanced accuracy", pad=12)
    chart.legend(loc="lower right")
    return png(axes)


def patch_histograms(runs: Mapping[str, Histograms], classes: tuple[str, str]) -> bytes:
    """Plots as a PNG each run's patches by probability, with one panel for each class."""
    axes = panels(len(runs), 2, 2.6)
    for row, (run, histograms) in zip(axes, runs.items(), strict=True):
        for chart, name, counts in zip(row, classes, histograms, strict=True):
            chart.stairs(counts, np.linspace(0, 1, len(counts) + 1), fill=True)
            chart.set(title=escape_label(f"{run}: patches of {name} images"), ylabel="patches")
            chart.set_xlabel(escape_label(f"probability of {classes[1]}"))
    return png(axes)
