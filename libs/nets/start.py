"""The net that a training starts from."""

from mucosa.libs.nets.backbone import is_transformer
from mucosa.libs.nets.run_torch import MapNet, map_net, restore
from mucosa.libs.nets.schedule import Schedule
from mucosa.libs.nets.spec import NetSpec, StoredNet, TransformerSpec


def starting_net(
    schedule: Schedule, classes: tuple[str, ...], stride_px: int, earlier: StoredNet | None
) -> MapNet:
    """A fresh net, or `earlier` with its own backbone and scale, given any classes it lacks."""
    if earlier is None:
        spec = NetSpec(
            backbone=schedule.backbone, classes=classes, mpp=schedule.mpp, stride_px=stride_px
        )
        if is_transformer(schedule.backbone):
            spec = TransformerSpec(
                **spec.model_dump(exclude={"preprocessing"}),
                blocks=schedule.blocks,
                window_px=schedule.crop_px,
            )
        return map_net(spec, schedule.weights)
    classes = tuple(dict.fromkeys(earlier.spec.classes + classes))
    net = map_net(earlier.spec.model_copy(update={"classes": classes}))
    state = net.state_dict()
    for name, learned in restore(earlier).state_dict().items():
        # Only the last layer grows, and new classes come last in it.
        (state[name][: len(learned)] if learned.ndim else state[name]).copy_(learned)
    return net
