"""The arithmetic behind what the viewer shows."""

from datetime import date

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path as Polygon

from acquisition.source import Frame
from streamer.live import images, protocol, state
from streamer.live.names import next_name
from streamer.live.traces import MAX_REGION_PIXELS, Region, Traces, delay_ms, region_pixels, thin


def test_a_region_has_the_pixels_that_matplotlib_finds_inside():
    outline = [(-3.2, 2.1), (30.7, 5.3), (12.2, 11.9), (45.1, 38.4), (4.4, 25.6)]
    centres = np.indices((30, 40)).reshape(2, -1).T[:, ::-1] + 0.5
    inside = np.flatnonzero(Polygon(outline).contains_points(centres))
    np.testing.assert_array_equal(region_pixels(outline, (30, 40)), inside)
    assert not len(region_pixels([(50, 50), (60, 50), (60, 60)], (30, 40)))
    assert (
        1000
        < len(region_pixels([(0, 0), (900, 0), (900, 500), (0, 500)], (540, 960)))
        <= 1.1 * MAX_REGION_PIXELS
    )


@given(st.integers(1, 20_000), st.integers(0, 1000))
def test_thinning_keeps_a_one_frame_flash_and_the_newest_point(count, start):
    rows = np.zeros((2, count), np.float32)
    rows[0, count // 2], rows[1] = 9, np.nan
    times, thinned = thin(np.arange(count, dtype=float), rows, 1000, start=start)
    assert thinned.shape == (2, len(times)) and len(times) <= 1050 and (np.diff(times) > 0).all()
    assert thinned[0].max() == 9 and times[-1] == count - 1


def test_traces_are_bounded_and_take_a_new_scale_without_a_step():
    traces, truth = Traces(fps=1), np.sin(np.arange(500) / 3)
    traces.set_regions({"a": Region((), np.array([0, 1]))})
    for number, value in enumerate(truth):
        traces.add(Frame(number, number, np.array([[number, number + 2, 0]], np.uint16)), 5 - 2 * value)
    assert 60 <= len(traces.times_s) <= 130
    traces.revise(np.arange(470.0, 490), truth[470:490])
    np.testing.assert_allclose(traces.rows[0], truth[traces.times_s.astype(int)], atol=1e-5)
    np.testing.assert_array_equal(traces.rows[1], traces.times_s + 1)


def test_delay_is_found_between_frames_and_withheld_for_a_region_out_of_step():
    times = np.arange(1000) / 100

    def beats(period_s, delay_s):
        age = (times - 0.3 - delay_s) % period_s
        return (1 - np.exp(-((age / 0.03) ** 2))) * np.exp(-age / 0.15)

    assert delay_ms(times, beats(1, 0), beats(1, 0.034)) == pytest.approx(34, abs=2)
    for frames in (150, 250, 350, 1000):
        assert np.isnan(delay_ms(times[:frames], beats(1, 0)[:frames], beats(0.73, 0)[:frames]))


def test_the_image_modes():
    raw = np.arange(35, dtype=np.uint16).reshape(5, 7)
    assert images.binned(raw, 4).tolist() == [[12, 15.5], [29.5, 33]]
    assert images.clipped(raw, 34, 4).tolist() == [[0, 0], [0, 1]]
    painter, rest = images.Painter(dark_offset=100), np.array([[300, 100]], np.float32)
    np.testing.assert_array_equal(painter.dff(rest + 50, rest, 1).values, [[25, np.nan]])
    overlay = painter.overlay(rest + np.float32([[2, -1]]), rest, 0.02, 1)
    assert overlay.values.tolist() == [[100, -50]] and (overlay.low, overlay.high) == (-100, 100)
    assert "unknown" in images.Painter().dff(rest, rest, 1).note


def test_contrast_does_not_pump_with_the_beat():
    contrast, image = images.Contrast(), np.linspace(100, 200, 400).reshape(20, 20)
    highs = [contrast.limits(image * (2 if n % 36 < 6 else 1))[1] for n in range(200)]
    assert min(highs) > 0.94 * max(highs) == 0.94 * 400


@pytest.mark.parametrize(
    ("shape", "size", "bin"),
    [
        ((540, 960), (500, 300), 2),
        ((540, 960), (5000, 3000), 1),
        ((2160, 2560), (9e9, 9e9), 2),
        ((1, 1), (0, 0), 1),
    ],
)
def test_only_what_the_screen_can_show_is_sent(shape, size, bin):
    assert images.screen_bin(shape, size) == bin


def test_only_changed_parts_travel_and_the_rest_keep_their_identity():
    def sent(new, before):
        return protocol.decode_update(
            [memoryview(bytes(part)) for part in protocol.encode_update(new, before)]
        )

    trace = state.Trace(
        times_s=np.arange(6.0)[::2], values=np.float32([1, np.nan, 3]), markers=((1.0, "µM"),)
    )
    first = state.State(trace=trace)
    held = sent(first, None).applied_to(state.State())
    np.testing.assert_array_equal([held.trace.times_s, held.trace.values], [trace.times_s, trace.values])
    update = sent(state.State(**vars(first) | {"view": 2}), first)
    assert update.changed == ["view"] and update.applied_to(held).trace is held.trace
    for text in (
        b'{"$part":7}',
        b'{"$part":0,"dtype":"O","shape":[1]}',
        b'{"sent":0,"changed":["x"],"state":{}}',
    ):
        with pytest.raises(ValueError):
            protocol.decode_update([memoryview(protocol.TAG + text)])


def test_names_count_on_from_the_highest(tmp_path):
    today = date.today().isoformat()
    assert next_name(tmp_path / "new").name == f"{today}-001.eigenbeat"
    (tmp_path / f"{today}-007.ome.tif").touch()
    assert next_name(tmp_path).name == f"{today}-008.eigenbeat"
    assert next_name(tmp_path, tmp_path / "dish (1).eigenbeat").name == "dish (1)-002.eigenbeat"
