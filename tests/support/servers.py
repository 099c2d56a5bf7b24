"""Runs real servers on the loopback address, each for the length of a `with` block."""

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
# These lie above the ports of Ray's workers, and below the kernel's ephemeral ports.
QUIET_PORTS = range(20_000, 32_768)


def free_port() -> int:
    """Returns a port on which nothing listens."""
    while True:
        port = secrets.choice(QUIET_PORTS)
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def wait_for(condition: Callable[[], Any], seconds: float = 400, pause: float = 0.1) -> Any:
    """Polls the condition until it gives a true value, and returns that value."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s")
        time.sleep(pause)
    return result


def kill_process_tree(process: psutil.Process) -> None:
    """Kills a process and its descendants, and waits until they have freed ports and files."""
    with contextlib.suppress(psutil.NoSuchProcess):
        tree = [process, *process.children(recursive=True)]
        for member in tree:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
        wait_for(lambda: all(map(_has_ended, tree)), pause=0.02)
        process.wait()


def _has_ended(process: psutil.Process) -> bool:
    # A zombie's other threads may still be ending, and in a container nobody may ever reap it.
    with contextlib.suppress(psutil.NoSuchProcess):
        is_zombie = process.status() == psutil.STATUS_ZOMBIE and process.num_threads() == 1
        return is_zombie or not process.is_running()
    return True


def descendants(process: psutil.Process, title: str) -> list[psutil.Process]:
    """Returns the descendants of a process whose command line has `title` near its start."""
    found = []
    for child in process.children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if title in " ".join(child.cmdline()[:3]):
                found.append(child)
    return found


@contextlib.contextmanager
def running(words: list[str], log: Path, **options: Any) -> Iterator[psutil.Popen]:
    """Runs a command for the length of the block, and appends its output to `log`."""
    with log.open("a") as file:
        process = psutil.Popen(words, stdout=file, stderr=subprocess.STDOUT, **options)
    try:
        yield process
    finally:
        kill_process_tree(process)


class Server:
    """Runs `mucosa serve` for the length of a block, and holds its admin's client."""

    def __init__(self, out: Path, **keys: object) -> None:
        port = free_port()
        self.out = out
        self.url = f"http://127.0.0.1:{port}"
        self._log = out.with_suffix(".log")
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
        """Returns a client that signs in with this token."""
        headers = {"authorization": f"Bearer {token}"}
        return httpx.Client(base_url=self.url, headers=headers, timeout=180, trust_env=False)

    def new_token(self, name: str, role: str) -> str:
        """Creates a user, and returns their token."""
        return str(self.admin.post("/users", json={"name": name, "role": role}).json()["token"])


@contextlib.contextmanager
def object_store(folder: Path) -> Iterator[dict[str, str]]:
    """Runs SeaweedFS with one bucket, and yields the environment variables that reach it."""
    key = "mucosa"
    secret = secrets.token_hex()
    user = {
        "name": key,
        "credentials": [{"accessKey": key, "secretKey": secret}],
        "actions": ["Admin"],
    }
    settings = folder / "s3.json"
    settings.write_text(json.dumps({"identities": [user]}))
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
        wait_for(takes_a_file, seconds=90, pause=0.5)
        yield {
            "AWS_ENDPOINT_URL": url,
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": secret,
            "AWS_EC2_METADATA_DISABLED": "true",
        }


class Relay:
    """Forwards TCP connections to a local server, and counts the bytes that it sends back.

    While `is_cut` is set, it drops every connection.
    """

    def __init__(self, url: str) -> None:
        self.is_cut = False
        self.sent_sizes: list[int] = []  # of each chunk from the server, in bytes
        self._server_port = httpx.URL(url).port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        while True:
            client = self._listener.accept()[0]
            server = socket.create_connection(("127.0.0.1", self._server_port))
            for source, target, sizes in ((client, server, []), (server, client, self.sent_sizes)):
                source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(
                    target=self._pump, args=(source, target, sizes), daemon=True
                ).start()

    def _pump(self, source: socket.socket, target: socket.socket, sizes: list[int]) -> None:
        with source, contextlib.suppress(OSError):
            while (chunk := source.recv(1 << 20)) and not self.is_cut:
                sizes.append(len(chunk))
                target.sendall(chunk)
            target.shutdown(socket.SHUT_RDWR)
