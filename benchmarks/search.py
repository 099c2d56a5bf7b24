"""Times `hca search` with its defaults, on one real slide and on two tiled from real ones."""

from benchmarks.bench import Bench


def main(bench: Bench) -> None:
    """Prints the time on threads and on Ray, and the speed against WSInfer."""
    usual = bench.slide(3, 3)
    seconds = {}
    for slide, compute in [
        (bench.data / "bowel/ileum.tif", "auto"),
        (usual, "auto"),
        (usual, "ray"),
        (bench.slide(10, 9), "ray"),
    ]:
        timed = bench.job("hca search", data=slide, compute=compute)
        (specimen,) = timed.summary["specimens"]
        kind = timed.summary["workers"]["kind"]
        tissue_mm2 = specimen["funnel"]["in_tissue"] * 0.5**2 / 1e6
        print(f"{slide.name} on {kind}, {tissue_mm2:.0f} mm², {specimen['status']}: {timed}")
        if slide == usual:
            seconds[kind] = timed.work_s
    seconds["ray"] = bench.on_warm_ray("hca search", data=usual)["seconds"]
    print(f"{usual.name} on a warm Ray: {seconds['ray']:.1f} s")
    if peer := bench.peer("wsinfer", usual):
        for kind, ours in seconds.items():
            print(f"on {kind}: {peer.seconds / ours:.1f} times WSInfer")
