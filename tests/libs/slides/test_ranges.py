from hypothesis import given, strategies

from mucosa.libs.slides.ranges import WIDEST_GAP_BYTES, group_spans


@given(
    strategies.lists(strategies.tuples(strategies.integers(0, 2000), strategies.integers(1, 900)))
)
def test_runs_hold_every_span_and_bridge_only_small_gaps(steps):
    spans = []
    end = 0
    for gap, length in steps:
        spans.append((end + gap, length))
        end += gap + length
    runs = group_spans(reversed(spans))
    assert [span for run in runs for span in run] == spans
    assert len(runs) == bool(steps) + sum(gap > WIDEST_GAP_BYTES for gap, _ in steps[1:])
