"""Refuses, at the start, a path that would vanish or that other nodes cannot see."""

from collections.abc import Callable, Sequence
from pathlib import Path

from mucosa.libs.errors import InputError
from mucosa.libs.io.files import Location
from mucosa.libs.parallel import Result

MOST_CHECKED = 100


def require_persistent(out: Location) -> None:
    if isinstance(out, Path) and "runtime_resources" in out.parts:
        raise InputError(
            f"out={out.name} would vanish with the job's own folder; give a full path or a URL"
        )


def node_count() -> int:
    import ray

    return sum(node["Alive"] for node in ray.nodes())


def ensure_worker() -> None:
    """An autoscaling cluster has none to ask until a task needs one."""
    import ray

    if not ray.cluster_resources().get("CPU"):
        ray.get(ray.remote(num_cpus=1)(lambda: None).remote())


def on_every_node(work: Callable[[], Result]) -> dict[str, Result]:
    """By the node's name. One that dies meanwhile is left out."""
    import ray
    from ray.exceptions import RayError, RayTaskError

    task, results = ray.remote(num_cpus=0, max_retries=0)(lambda: work()), {}
    placed = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy
    started = {
        f"{node['NodeManagerAddress']} ({node['NodeID'][:8]})": task.options(
            scheduling_strategy=placed(node["NodeID"], soft=False)
        ).remote()
        for node in ray.nodes()
        if node["Alive"]
    }
    for name, each in started.items():
        try:
            results[name] = ray.get(each)
        except RayTaskError as error:
            raise error.cause from error
        except RayError:
            continue
    return results


def require_visible(paths: Sequence[Location]) -> None:
    paths = list(filter(_exists, paths[:MOST_CHECKED]))

    def unseen() -> str | None:
        return next((str(path) for path in paths if not _exists(path)), None)

    ensure_worker()
    for node, path in on_every_node(unseen).items():
        if path:
            raise InputError(
                f"{path} cannot be seen from {node}; use a disk that every node mounts at the "
                "same place, or a URL that every node has credentials for"
            )


def _exists(path: Location) -> bool:
    try:
        return path.exists()
    except Exception:  # each storage has its own way to refuse
        return False
