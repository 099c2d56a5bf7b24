"""Joins the Ray cluster that a job was submitted to, or starts a private one on loopback."""

import logging
import os
import secrets
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# Ray reads these when it is imported. By default it reports usage and listens on every interface.
NEVER_CALL_OUT = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "disabled://"}
LOCAL_DEFAULTS = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # A local machine is never preempted, and each training would start a process to watch for it.
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
}
# Only coordinates and small results pass through the object store.
OBJECT_STORE_BYTES = 512 << 20


def started_here() -> bool:
    """Returns whether the cluster, if there is one, is this machine alone and cannot grow."""
    return "RAY_ADDRESS" not in os.environ


def cluster_available() -> bool:
    """Returns whether `RAY_ADDRESS` names a cluster, or this process is connected to one."""
    return not started_here() or ("ray" in sys.modules and sys.modules["ray"].is_initialized())


@contextmanager
def ray_cluster(cpus: int | None) -> Iterator[None]:
    """Keeps this process connected to Ray, and starts a local cluster if there is none to join.

    `cpus` limits only a cluster that starts here. A connection that was already open stays open.
    """
    os.environ.update(NEVER_CALL_OUT)
    is_local = not cluster_available()
    if is_local:
        for name, value in {**LOCAL_DEFAULTS, "RAY_AUTH_TOKEN": secrets.token_hex()}.items():
            os.environ.setdefault(name, value)
    import ray

    if ray.is_initialized():
        yield
        return
    with tempfile.TemporaryDirectory(prefix="mucosa-") as home:
        try:
            if is_local:
                with _private_environment(Path(home)):
                    ray.init(
                        "local",
                        num_cpus=cpus,
                        object_store_memory=OBJECT_STORE_BYTES,
                        include_dashboard=False,
                        logging_level=logging.ERROR,
                        log_to_driver=False,
                    )
            else:
                ray.init(logging_level=logging.ERROR, log_to_driver=False)
            yield
        finally:
            ray.shutdown()


@contextmanager
def _private_environment(home: Path) -> Iterator[None]:
    """Sets the environment variables that the processes of a local Ray inherit."""
    # Ray probes cloud metadata addresses unless this file is in its home folder.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    original = os.environ.copy()
    # There is no dashboard, and each training would wait 12 s for one at its end.
    os.environ.update(HOME=str(home), RAY_API_SERVER_ADDRESS="disabled://")
    try:
        yield
    finally:
        for name in ("HOME", "RAY_API_SERVER_ADDRESS"):
            del os.environ[name]
        os.environ.update(original)
