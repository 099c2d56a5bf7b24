import httpx

from benchmarks.servers import free_port
from mucosa.libs.reports.pictures import jpeg
from mucosa.ray_jobs.runtime.cluster import ray_cluster
from tests.helpers import tissue
from tests.services import REPOSITORY


def test_the_manuals_graph_runs():
    example = {"__name__": "example"}
    exec(
        (REPOSITORY / "docs/serving.md").read_text().split("```python")[1].split("```")[0], example
    )
    with ray_cluster(2):
        serve, port = example["serve"], free_port()
        serve.start(http_options={"host": "127.0.0.1", "port": port})
        serve.run(example["app"])
        url = f"http://127.0.0.1:{port}"
        answer = httpx.post(url, content=jpeg(tissue()), timeout=120, trust_env=False)
        serve.shutdown()
    # The picture is mottled noise, which the starter finds unlike its training tissue.
    assert answer.json() == {"status": "incomplete", "peak_count": None}
