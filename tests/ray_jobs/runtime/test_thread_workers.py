import threading

import numpy as np

from mucosa.conf.schema import Compute
from mucosa.libs.slides import Box
from mucosa.libs.slides.pyramid import Level
from mucosa.libs.slides.tiles import TileGrid
from mucosa.ray_jobs.runtime.workers.start import open_workers


def test_an_overview_keeps_to_the_cores_that_it_was_given():
    def decode(*_):
        decoders.add(threading.current_thread())
        return np.zeros((8, 8, 3), np.uint8)

    decoders = set()
    grid = TileGrid(object(), Level(512, 512, 1, 8, 8, decode), 1, 1)
    with open_workers(Compute(cpus=1, ray_from_mb=None), on_ray=False) as workers:
        workers.map(grid.assemble, [Box(0, 0, 512, 512)])
    assert len(decoders) == 1
