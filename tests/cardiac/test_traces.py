import numpy as np
import pytest

from streamer.cardiac.beats import measure_trace
from tests.cardiac.helpers import transients

TIMES = np.arange(1200) / 100
BEATS = np.arange(12) + 0.403


def noise(size, count=TIMES.size, seed=0):
    return size * np.random.default_rng(seed).standard_normal(count)


def column(beats, name):
    return np.array([getattr(beat, name) for beat in beats])


def test_measures_match_the_same_definitions_on_a_fine_grid():
    fine = np.arange(0, 1, 1e-5)
    shape = transients(fine, np.array([0.0]))
    steepest, peak = fine[np.diff(shape).argmax()], shape.argmax()
    up = {p: np.interp(p * shape.max(), shape[:peak], fine[:peak]) for p in (0.1, 0.2, 0.5, 0.9)}
    down = {p: np.interp(-p * shape.max(), -shape[peak:], fine[peak:]) for p in (0.1, 0.2, 0.5, 0.7)}
    times_s, beats_s = np.arange(12000) / 500, 2 * BEATS
    beats = measure_trace(150 + 40 * transients(times_s, beats_s), times_s, dark_offset=100)
    assert column(beats, "activation_s") == pytest.approx(beats_s + steepest, abs=1e-3)
    expected = {
        "amplitude": 40 * shape.max(),
        "dff": 40 * shape.max() / 50,
        "cycle_length_ms": 2000,
        "rise_ms": 1000 * (up[0.9] - up[0.1]),
        "max_slope_per_s": 40 * np.diff(shape).max() / 1e-5,
        "tau_ms": 200,
        **{f"catd{100 - round(100 * p)}_ms": 1000 * (down[p] - steepest) for p in down},
        **{f"width{100 - round(100 * p)}_ms": 1000 * (down[p] - up[p]) for p in (0.2, 0.5)},
    }
    assert {name: getattr(beats[5], name) for name in expected} == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(("hertz", "fps"), [(0.1, 30), (0.1, 500), (1, 30), (3, 100), (20, 200), (20, 1000)])
@pytest.mark.parametrize("sign", [1, -1])
def test_beats_are_found_at_any_rate_and_either_way_up_under_bleaching(hertz, fps, sign):
    times_s, scale = np.arange(int(12 / hertz * fps)) / fps, min(1 / hertz, 2)
    trace = sign * transients(times_s, BEATS / hertz, scale=scale) + 5 * np.exp(-times_s * hertz / 12)
    beats = measure_trace(trace + noise(0.01, len(trace)), times_s)
    assert column(beats, "activation_s") == pytest.approx(BEATS / hertz, abs=0.03 * scale + 0.5 / fps)


def test_polarity_can_be_overridden():
    trace = transients(TIMES, BEATS) + noise(0.002)
    assert len(measure_trace(-trace, TIMES, polarity="down")) == 12
    falls = column(measure_trace(trace, TIMES, polarity="down"), "activation_s")
    assert len(falls) and (np.abs(falls[:, None] - BEATS).min(1) > 0.05).all()


@pytest.mark.parametrize(
    "trace",
    [
        noise(1),
        noise(1).cumsum(),
        1000 * np.exp(-TIMES / 3) + noise(0.1),
        100 * (TIMES > 4) + noise(1),
        0 * TIMES,
    ],
    ids=["white", "wander", "bleaching", "lamp on", "flat"],
)
def test_no_beat_is_invented(trace):
    assert measure_trace(trace, TIMES) == ()


def test_a_lamp_switched_on_costs_no_beat():
    assert len(measure_trace(transients(TIMES, BEATS) + 20 * (TIMES > 5.1) + noise(0.005), TIMES)) == 12


@pytest.mark.parametrize("alternans", [0.1, 0.75])
def test_alternans_is_one_minus_small_over_large(alternans):
    sizes = np.resize([1, 1 - alternans], 12)
    beats = measure_trace(transients(TIMES, BEATS, sizes, 0.6) + noise(0.001), TIMES)
    assert column(beats, "alternans") == pytest.approx([alternans] * 12, abs=0.02)


def test_a_decay_that_levels_off_at_the_end_is_no_beat():
    beats_s = np.array([0.02, 0.17, 0.32, 0.42, 0.86])
    for end in range(940, 1040, 5):
        times_s = np.arange(end) / 1000
        age = np.maximum(times_s[:, None] - beats_s, 0)
        trace = (np.minimum(age / 0.008, 1) * np.exp(-((age / 0.08) ** 3))).max(1)
        assert len(measure_trace(trace + noise(0.01, end), times_s)) == 5


def test_after_transients_are_not_beats():
    after = transients(TIMES, BEATS[[2, 7]] + [0.25, 0.6], 0.3, 0.4)
    beats = measure_trace(transients(TIMES, BEATS) + after + noise(0.002), TIMES)
    assert column(beats, "activation_s") == pytest.approx(BEATS, abs=0.02)


def test_premature_beats_and_pauses_are_flagged_and_kept_out_of_the_mean():
    beats_s = np.array([0.4, 1.4, 2.4, 3.4, 4.0, 5.0, 6.0, 8.0, 9.0, 10.0])
    beats = measure_trace(transients(TIMES, beats_s) + noise(0.002), TIMES)
    assert {beat.number: beat.flags for beat in beats if beat.flags} == {5: ("premature",), 8: ("pause",)}
    assert [beat.number for beat in beats if not beat.regular] == [4, 5, 8]


def test_a_gap_is_no_pause_and_its_jump_no_beat():
    kept = ((TIMES < 3.2) | (TIMES > 5.5)) & ((TIMES < 8.5) | (TIMES > 8.6)) & (np.arange(1200) % 97 > 0)
    beats = measure_trace((transients(TIMES, BEATS) + noise(0.002))[kept], TIMES[kept])
    assert column(beats, "activation_s") == pytest.approx(np.delete(BEATS, [3, 4, 5]), abs=0.02)
    assert np.isnan(beats[3].cycle_length_ms) and not beats[3].flags
    assert beats[5].flags == ("gap",) and np.isnan(beats[5].catd80_ms)
    assert beats[6].cycle_length_ms == pytest.approx(1000, abs=2)


def test_dff_is_unknown_without_the_dark_offset():
    assert np.isnan(column(measure_trace(100 + transients(TIMES, BEATS), TIMES), "dff")).all()


@pytest.mark.parametrize("count", [0, 1, 2, 9, 45])
def test_short_traces_give_no_beats(count):
    assert measure_trace(noise(1, count), TIMES[:count]) == ()


def test_a_bad_trace_is_refused():
    with pytest.raises(ValueError, match="finite"):
        measure_trace(np.full(20, np.nan), TIMES[:20])
