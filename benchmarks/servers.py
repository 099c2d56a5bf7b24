"""Real servers on loopback, for benchmarks and tests. Each ends with its block."""

import contextlib
import json
import secrets
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import httpx
import psutil
import s3fs

BUCKET = "slides"
# Above those of Ray's workers, and below those that the kernel lends to any connection.
QUIET_PORTS = range(20_000, 32_768)


def free_port() -> int:
    while True:
        port = secrets.choice(QUIET_PORTS)
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def wait_for(condition: Callable[[], Any], seconds: float = 400, pause: float = 0.1) -> Any:
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s")
        time.sleep(pause)
    return result


def kill_family(process: psutil.Process) -> None:
    """Returns when all of it has let go of its ports and files."""
    with contextlib.suppress(psutil.NoSuchProcess):
        family = [process, *process.children(recursive=True)]
        for each in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                each.kill()
        wait_for(lambda: all(map(_has_ended, family)), pause=0.02)
        process.wait()


def _has_ended(process: psutil.Process) -> bool:
    # A zombie's other threads may still be ending, and in a container nobody may ever reap it.
    with contextlib.suppress(psutil.NoSuchProcess):
        is_zombie = process.status() == psutil.STATUS_ZOMBIE and process.num_threads() == 1
        return is_zombie or not process.is_running()
    return True


def descendants(process: psutil.Process, title: str) -> list[psutil.Process]:
    found = []
    for each in process.children(recursive=True):
        with contextlib.suppress(psutil.Error):
            found += [each] * (title in " ".join(each.cmdline()[:3]))
    return found


@contextlib.contextmanager
def running(words: list[str], log: Path, **options: Any) -> Iterator[psutil.Popen]:
    with log.open("a") as file:
        process = psutil.Popen(words, stdout=file, stderr=subprocess.STDOUT, **options)
    try:
        yield process
    finally:
        kill_family(process)


class Server:
    """`mucosa serve`, with its admin's client."""

    def __init__(self, out: Path, **keys: object) -> None:
        self.out, self._log = out, out.with_suffix(".log")
        self.url = f"http://127.0.0.1:{(port := free_port())}"
        self._words = [
            f"{key}={value}" for key, value in {"out": out, "port": port, **keys}.items()
        ]
        self._stack = contextlib.ExitStack()

    def __enter__(self) -> "Server":
        self._log.unlink(missing_ok=True)
        words = [sys.executable, "-m", "mucosa.serve", *self._words]
        self.process = self._stack.enter_context(running(words, self._log))
        wait_for(
            lambda: "admin's token" in self._log.read_text() or self.process.poll() is not None
        )
        assert self.process.poll() is None, self._log.read_text()
        self.token = (self.out / "admin.token").read_text().strip()
        self.admin = self.client(self.token)
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def client(self, token: str) -> httpx.Client:
        headers = {"authorization": f"Bearer {token}"}
        return httpx.Client(base_url=self.url, headers=headers, timeout=180, trust_env=False)

    def new_token(self, name: str, role: str) -> str:
        return str(self.admin.post("/users", json={"name": name, "role": role}).json()["token"])


@contextlib.contextmanager
def object_store(folder: Path) -> Iterator[dict[str, str]]:
    """SeaweedFS with one bucket. Yields the environment that reaches it."""
    key, secret = "mucosa", secrets.token_hex()
    user = {
        "name": key,
        "credentials": [{"accessKey": key, "secretKey": secret}],
        "actions": ["Admin"],
    }
    (settings := folder / "s3.json").write_text(json.dumps({"identities": [user]}))
    parts = "master", "volume", "filer", "s3"
    ports = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
    words = ["weed", "server", "-s3", f"-dir={folder}", "-ip=127.0.0.1", f"-s3.config={settings}"]
    words += ["-master.telemetry=false", "-s3.port.iceberg=0", "-master.volumeSizeLimitMB=2048"]
    words += ["-volume.max=64", *(f"-{name}={port}" for name, port in ports.items())]
    url = f"http://127.0.0.1:{ports['s3.port']}"

    def takes_a_file() -> bool:
        with contextlib.suppress(Exception):
            store = s3fs.S3FileSystem(key=key, secret=secret, endpoint_url=url)
            store.makedirs(BUCKET, exist_ok=True)
            store.pipe_file(f"{BUCKET}/ready", b"yes")
            return True
        return False

    with running(words, folder / "weed.log", cwd=folder):
        wait_for(takes_a_file, 90, 0.5)
        yield {
            "AWS_ENDPOINT_URL": url,
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": secret,
            "AWS_EC2_METADATA_DISABLED": "true",
        }


class Relay:
    """Stands before a server, counts what it sends, and can be cut."""

    def __init__(self, url: str) -> None:
        self.is_cut, self.answers = False, list[int]()
        self._target, self._door = httpx.URL(url).port, socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._door.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        while True:
            client = self._door.accept()[0]
            server = socket.create_connection(("127.0.0.1", self._target))
            for ends in ((client, server, []), (server, client, self.answers)):
                ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source: socket.socket, target: socket.socket, sizes: list[int]) -> None:
        with source, contextlib.suppress(OSError):
            while (chunk := source.recv(1 << 20)) and not self.is_cut:
                sizes.append(len(chunk))
                target.sendall(chunk)
            target.shutdown(socket.SHUT_RDWR)
