"""Times the server under load, against an empty graph and the command, and the review room."""

import asyncio
import itertools
import shutil
import statistics
import sys
import time
from typing import Any

import aiohttp
import httpx
import pandas as pd
from playwright.sync_api import sync_playwright

from benchmarks.bench import Bench
from benchmarks.mrna import cohort
from benchmarks.predict import resnet50
from mucosa.libs.mrna.simulation import write_cohort
from tests.support.servers import Server, free_port, running, wait_for

NEXT_SET_MS = """async () => {
  await Promise.all([...document.images].map((image) => image.decode()));
  const started = performance.now();
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "1", bubbles: true }));
  await Promise.all([...document.images].map((image) => image.decode()));
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  return performance.now() - started;
}"""


def send_load(
    requests: list[httpx.Request], clients: int, seconds: float
) -> tuple[list[Any], float]:
    """Sends the requests in rotation, and returns the answers and the time until the last.

    The bodies are encoded beforehand.
    """

    async def client(session: aiohttp.ClientSession) -> None:
        while time.perf_counter() < started + seconds:
            request = next(next_requests)
            async with session.post(
                str(request.url), data=request.read(), headers=request.headers
            ) as reply:
                reply.raise_for_status()
                answers.append(await reply.json())

    async def all_clients() -> None:
        async with aiohttp.ClientSession() as session:
            await asyncio.gather(*(client(session) for _ in range(clients)))

    answers = []
    next_requests = itertools.cycle(requests)
    started = time.perf_counter()
    asyncio.run(all_clients())
    return answers, time.perf_counter() - started


def rate(request: httpx.Request) -> float:
    """Returns the requests per second that 32 clients get, after a warm-up."""
    send_load([request], clients=32, seconds=8)
    answers, seconds = send_load([request], clients=32, seconds=10)
    return len(answers) / seconds


def empty_rate(bench: Bench, like: httpx.Request) -> float:
    """Returns the requests per second of a graph that does nothing with the same body."""
    port = free_port()
    log = bench.work / "empty.log"
    log.unlink(missing_ok=True)
    with running([sys.executable, "-m", "benchmarks.empty_graph", str(port)], log):
        wait_for(lambda: "ready\n" in log.read_text())
        return rate(httpx.Request("POST", f"http://127.0.0.1:{port}/", content=like.read()))


def main(bench: Bench) -> None:
    """Prints the throughput of the mRNA score and of the classifier over HTTP."""
    lanes = {69: write_cohort(bench.work / "lanes-small", 0)[0], 800: cohort(bench, 200)}
    for probes, manifest in lanes.items():
        model = bench.work / "scorer"
        bench.job("mrna train", data=manifest, out=model, repeats=0)
        rows = pd.read_csv(manifest)[:2]
        files = [("lanes", (name, manifest.with_name(name).read_bytes())) for name in rows["path"]]
        with fresh_server(bench, **{"mrna.model": model, "mrna.most": 1}) as server:
            form = {"files": files, "data": {"sites": list(rows["site"])}}
            request = server.admin.build_request("POST", "/mrna/score", **form)
            ours = rate(request)
        empty = empty_rate(bench, request)
        print(f"mRNA, {probes} probes: {ours:.0f}/s, {ours / empty:.0%} of the empty {empty:.0f}/s")

    photographs = sorted(bench.data.glob("glas/*.jpg"))
    model = resnet50(bench)
    command = bench.job("eoe predict", data=bench.data / "glas/manifest.csv", model=model)
    ceiling = sum(image["patches"] for image in command.summary["predictions"]) / command.work_s
    bench.job("hca search", data=bench.data / "bowel/ileum.tif", out=bench.work / "ileum")
    keys = {"eoe.model": model, "runs": bench.work / "ileum", "roots": bench.data}
    with fresh_server(bench, **keys) as server:
        time_review_room(server)
        requests = [
            server.admin.build_request(
                "POST", "/eoe/predict", files={"images": (path.name, path.read_bytes())}
            )
            for path in photographs
        ]
        send_load(requests, clients=8, seconds=15)
        answers, seconds = send_load(requests, clients=8, seconds=25)
        ours = sum(answer["predictions"][0]["patches"] for answer in answers) / seconds
        print(f"EoE photographs: {ours:.1f} patches/s, {ours / ceiling:.0%} of the command's")


def fresh_server(bench: Bench, **keys: object) -> Server:
    """Returns a server, not yet started, whose folder is empty."""
    shutil.rmtree(bench.work / "server", ignore_errors=True)
    return Server(bench.work / "server", **keys)


def time_review_room(server: Server) -> None:
    """Prints how long a reader waits for a tile, and for the next set of candidates."""
    token = server.new_token("reader", "reader")
    reader = server.client(token)
    places = [f"{n}/{x}/{y}" for n in range(3) for x in range(12 >> n) for y in range(20 >> n)]
    tiles = [reader.get(f"/cases/1/slides/0/{place}.jpg").raise_for_status() for place in places]
    print(
        f"A tile: {statistics.median(tile.elapsed.total_seconds() for tile in tiles) * 1e3:.0f} ms"
    )
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(extra_http_headers={"authorization": f"Bearer {token}"})
        page.goto(f"{server.url}/#1")
        page.wait_for_selector(".three img")
        waits = []
        for _ in range(11):
            page.wait_for_timeout(1000)
            waits.append(page.evaluate(NEXT_SET_MS))
    print(f"The next set: {statistics.median(waits):.0f} ms, and {max(waits):.0f} ms at most")
