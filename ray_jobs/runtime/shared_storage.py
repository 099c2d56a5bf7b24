"""Refuses, at the start, a path that would vanish or that other nodes cannot see."""

from collections.abc import Callable, Sequence
from pathlib import Path

from mucosa.libs.errors import InputError
from mucosa.libs.io.files import Location
from mucosa.libs.parallel import Result

MAX_PATHS_CHECKED = 100


def require_persistent(out: Location) -> None:
    """Refuses an output folder inside a Ray job's working directory, which Ray deletes."""
    if isinstance(out, Path) and "runtime_resources" in out.parts:
        raise InputError(
            f"out={out.name} would vanish with the job's own folder; give a full path or a URL"
        )


def node_count() -> int:
    """Returns how many nodes of the cluster are alive."""
    import ray

    return sum(node["Alive"] for node in ray.nodes())


def ensure_worker() -> None:
    """Waits until the cluster has a node with CPUs.

    An autoscaling cluster may have none until a task needs one.
    """
    import ray

    if not ray.cluster_resources().get("CPU"):
        ray.get(ray.remote(num_cpus=1)(lambda: None).remote())


def on_every_node(work: Callable[[], Result]) -> dict[str, Result]:
    """Runs `work` on each node, and returns the results by the node's name.

    A node that dies meanwhile is left out.
    """
    import ray
    from ray.exceptions import RayError, RayTaskError

    task = ray.remote(num_cpus=0, max_retries=0)(lambda: work())
    node_affinity = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy
    started = {
        f"{node['NodeManagerAddress']} ({node['NodeID'][:8]})": task.options(
            scheduling_strategy=node_affinity(node["NodeID"], soft=False)
        ).remote()
        for node in ray.nodes()
        if node["Alive"]
    }
    results = {}
    for name, reference in started.items():
        try:
            results[name] = ray.get(reference)
        except RayTaskError as error:
            raise error.cause from error
        except RayError:
            continue
    return results


def require_visible(paths: Sequence[Location]) -> None:
    """Refuses a path that exists here but that another node cannot see.

    Only the first `MAX_PATHS_CHECKED` paths are checked.
    """
    paths = list(filter(_exists, paths[:MAX_PATHS_CHECKED]))

    def first_unseen() -> str | None:
        return next((str(path) for path in paths if not _exists(path)), None)

    ensure_worker()
    for node, path in on_every_node(first_unseen).items():
        if path:
            raise InputError(
                f"{path} cannot be seen from {node}; use a disk that every node mounts at the "
                "same place, or a URL that every node has credentials for"
            )


def _exists(path: Location) -> bool:
    try:
        return path.exists()
    except Exception:  # Each kind of storage raises its own errors.
        return False
