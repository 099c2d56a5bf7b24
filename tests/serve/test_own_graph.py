import cv2
import httpx
import pytest

from mucosa.libs.reports.pictures import jpeg
from mucosa.ray_jobs.runtime.cluster import ray_cluster
from tests.helpers import epithelium, tissue
from tests.services import REPOSITORY
from tests.support.servers import free_port

# They all lie within one field.
EOSINOPHILS = [(x, y) for x in range(400, 1000, 120) for y in range(450, 900, 120)]


def test_the_manuals_graph_counts_a_fields_eosinophils():
    page = (REPOSITORY / "docs/serving.md").read_text()
    example = {"__name__": "example"}
    exec(page.split("```python")[1].split("```")[0], example)
    serve = example["serve"]
    # The example takes pictures at 0.25 µm/px.
    field = cv2.resize(epithelium(1300, EOSINOPHILS), None, fx=2, fy=2)
    with ray_cluster(2):
        port = free_port()
        serve.start(http_options={"host": "127.0.0.1", "port": port})
        serve.run(example["app"])
        url = f"http://127.0.0.1:{port}"
        counted = httpx.post(url, content=jpeg(field), timeout=120, trust_env=False)
        refused = httpx.post(url, content=jpeg(tissue()), timeout=120, trust_env=False)
        serve.shutdown()
    assert counted.json() == {"status": "ok", "peak_count": pytest.approx(len(EOSINOPHILS), abs=3)}
    # This picture is mottled noise, which the starter finds unlike its training tissue.
    assert refused.json() == {"status": "incomplete", "peak_count": None}
