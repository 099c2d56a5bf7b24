"""Starts PostgreSQL, and a Ray cluster with Ray's own autoscaler, for the tests that need them."""

import contextlib
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx
import psycopg
import pytest

from mucosa.ray_jobs.runtime.cluster import LOCAL_DEFAULTS, NEVER_CALL_OUT
from tests.support.servers import descendants, free_port, running, wait_for

REPOSITORY = Path(__file__).parents[1]
BIN = Path(sys.executable).parent
PASSWORD = "not-for-any-log"
# Fake nodes share one disk, where each new one would unpack a job's code anew under the others.
UNPACK_ONCE = """
from ray._private.runtime_env import packaging, plugin, working_dir
working_dir.download_and_unpack_package = lambda *given, overwrite, **named: (
    packaging.download_and_unpack_package(*given, **named)
)
class Loaded(plugin.RuntimeEnvPlugin):
    name = "unpack_once"
"""


@contextlib.contextmanager
def postgres():
    """Yields a function that makes an empty database, and gives its URL."""
    initdb = next(Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb"))
    if not initdb:
        pytest.skip("PostgreSQL is not installed")
    user = "postgres" if os.geteuid() == 0 else None
    port = free_port()
    url = f"postgresql://mucosa:{PASSWORD}@127.0.0.1:{port}"

    def new_database():
        name = f"test_{secrets.token_hex(4)}"
        with psycopg.connect(f"{url}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{url}/{name}"

    with tempfile.TemporaryDirectory() as folder:
        password = Path(folder, "password")
        password.write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
        words = ["-U", "mucosa", "-E", "UTF8", "-A", "scram-sha-256", f"--pwfile={password}", "-N"]
        subprocess.run(
            [initdb, "data", *words], user=user, cwd=folder, check=True, capture_output=True
        )
        words = [Path(initdb).with_name("postgres"), "-D", "data", "-p", str(port), "-k", folder]
        log = Path(folder, "log")
        with running(words, log, user=user, cwd=folder):
            wait_for(lambda: "ready to accept" in log.read_text())
            yield new_database


class Cluster:
    def __init__(self, head, environment):
        self.head = head
        self.environment = environment
        self.dashboard = httpx.Client(
            base_url=environment["RAY_API_SERVER_ADDRESS"],
            headers={"authorization": f"Bearer {environment['RAY_AUTH_TOKEN']}"},
            trust_env=False,
            timeout=60,
        )

    def run(self, *words, **options):
        options = {"env": self.environment, "cwd": REPOSITORY, "timeout": 2400, **options}
        return subprocess.run(
            [BIN / words[0], *words[1:]], capture_output=True, text=True, **options
        )

    def workers(self):
        nodes = self.dashboard.get("/api/v0/nodes").json()["data"]["result"]["result"]
        return sum(node["state"] == "ALIVE" and not node["is_head_node"] for node in nodes)

    def processes(self, title):
        return descendants(self.head, title)


@contextlib.contextmanager
def autoscaling_cluster(folder):
    """Runs a head without CPUs and up to two nodes of one CPU, with token authentication on."""
    from ray.autoscaler._private.fake_multi_node import node_provider

    module = node_provider.__name__
    head_id = node_provider.FAKE_HEAD_NODE_ID
    switches = "use_node_id_as_ip", "disable_node_updaters", "disable_launch_config_check"
    stages = (
        "initialization",
        "setup",
        "head_setup",
        "worker_setup",
        "head_start_ray",
        "worker_start_ray",
    )
    port = free_port()
    dashboard_port = free_port()
    config = {
        "cluster_name": "test",
        "max_workers": 2,
        "idle_timeout_minutes": 0.15,
        "provider": {
            "type": "external",
            "module": f"{module}.FakeMultiNodeProvider",
            "head_node_id": head_id,
            "gcs_address": f"127.0.0.1:{port}",
            **dict.fromkeys([*switches, "launch_multiple"], True),
        },
        "head_node_type": "ray.head.default",
        "available_node_types": {
            "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
            "cpu": {
                "resources": {"CPU": 1, "object_store_memory": 300 << 20},
                "node_config": {},
                "min_workers": 0,
                "max_workers": 2,
            },
        },
        **{name: {} for name in ("auth", "docker", "file_mounts")},
        **{
            name: []
            for name in ("cluster_synced_files", *(f"{stage}_commands" for stage in stages))
        },
    }
    (folder / "cluster.json").write_text(json.dumps(config))
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    (folder / "unpack_once.py").write_text(UNPACK_ONCE)
    environment = {
        **{key: value for key, value in os.environ.items() if not key.startswith("RAY_")},
        **NEVER_CALL_OUT,
        **LOCAL_DEFAULTS,
        "HOME": str(folder),
        "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(),
    }
    faking = {
        **dict.fromkeys(
            ["RAY_FAKE_CLUSTER", "AUTOSCALER_UPDATE_INTERVAL_S", "RAY_enable_autoscaler_v2"], "1"
        ),
        **dict.fromkeys(["RAY_CLOUD_INSTANCE_ID", "RAY_OVERRIDE_NODE_ID_FOR_TESTING"], head_id),
        "PYTHONPATH": str(folder),
        "RAY_RUNTIME_ENV_PLUGINS": json.dumps([{"class": "unpack_once.Loaded"}]),
        "RAY_health_check_period_ms": "1000",
    }
    words = [BIN / "ray", "start", "--head", "--block", "--num-cpus=0", f"--port={port}"]
    words += [f"--dashboard-port={dashboard_port}", f"--autoscaling-config={folder}/cluster.json"]
    words += [f"--object-store-memory={300 << 20}", f"--dashboard-agent-listen-port={free_port()}"]
    log = folder / "head.log"
    with running(words, log, env=environment | faking) as head:
        wait_for(lambda: "--block" in log.read_text() or head.poll() is not None)
        assert head.poll() is None, log.read_text()
        addresses = {
            "RAY_ADDRESS": f"127.0.0.1:{port}",
            "RAY_API_SERVER_ADDRESS": f"http://127.0.0.1:{dashboard_port}",
            "RAY_DASHBOARD_ADDRESS": f"http://127.0.0.1:{dashboard_port}",
        }
        try:
            yield Cluster(head, environment | addresses)
        finally:
            # Left there, it would make every later `ray.init()` wait for this head.
            note = Path(tempfile.gettempdir(), "ray/ray_current_cluster")
            if note.exists() and note.read_text() == addresses["RAY_ADDRESS"]:
                note.unlink()
