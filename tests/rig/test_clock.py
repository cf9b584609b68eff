"""Time axes against the true times of simulated cameras."""

import numpy as np
import pytest

from acquisition.clock import Clock, Reading, Timeline, measure_period
from acquisition.micromanager.timing import line_time_s
from acquisition.source import Gap

ARRIVAL = Clock(name="arrival")
CAMERA = Clock(name="camera", in_camera=True)
STAMP = Clock(name="stamp", exact=True, in_camera=True, counts_losses=True)


def place(readings, clock=ARRIVAL, *, period_s=None, triggered=False):
    period_s = period_s or measure_period(readings[:500])
    timeline = Timeline(clock, period_s, triggered=triggered, skip_cause="skipped")
    placed = [(timeline.place(reading), timeline.number, timeline.time_s) for reading in readings]
    gaps, numbers, times = zip(*placed, strict=True)
    return [gap for gap in gaps if gap], np.array(numbers), np.array(times)


def readings_at(times_s, fetched_s=None):
    fetched_s = times_s if fetched_s is None else fetched_s
    return [Reading(i, *pair) for i, pair in enumerate(zip(times_s, fetched_s, strict=True))]


@pytest.mark.parametrize("fps", [30, 100, 487, 998, 1000, 1030, 2500])
def test_rounding_delays_and_stalls_do_not_distort_the_axis(fps):
    rng = np.random.default_rng(fps)
    true = np.arange(12 * fps) / fps
    delay = rng.exponential(2e-4, true.size) + 0.06 * (rng.random(true.size) < 0.5 / fps)
    delay[0] += 0.004
    arrival = np.floor(1000 * np.maximum.accumulate(true + delay)) / 1000
    gaps, _, times = place(readings_at(arrival))
    assert gaps == []
    np.testing.assert_allclose(np.diff(times), 1 / fps, rtol=0.01)
    assert np.ptp(times - true) < 0.002


def test_a_wrong_first_guess_of_the_rate_is_put_right():
    true = np.arange(8000) / 1000
    _, _, times = place(readings_at(np.floor(1000 * true + 0.5) / 1000), period_s=0.00105)
    np.testing.assert_allclose(np.diff(times[4000:]), 0.001, rtol=0.002)
    assert np.ptp((times - true)[4000:]) < 0.001


def test_a_real_pause_is_kept():
    true = np.arange(3000) / 500 + 0.7 * (np.arange(3000) >= 1040)
    _, _, times = place(readings_at(true))
    np.testing.assert_allclose(times[1300:], true[1300:], atol=1e-3)


def test_triggers_keep_their_own_times_to_within_the_rounding():
    true = np.cumsum(np.random.default_rng(0).choice([0.001, 0.001, 0.001, 0.02, 3.0], 500))
    _, _, times = place(readings_at(np.round(true + 0.0003, 3)), period_s=0.001, triggered=True)
    np.testing.assert_allclose(times, true - true[0], atol=0.002)
    assert np.diff(times).min() > 0.0009


@pytest.mark.parametrize("leap_s", [3600, -3600])
@pytest.mark.parametrize("clock", [ARRIVAL, STAMP])
def test_summer_time_leaves_no_mark(clock, leap_s):
    true = np.arange(2000) / 100
    gaps, _, times = place(readings_at(true + leap_s * (true > 9), true), clock)
    assert gaps == []
    np.testing.assert_allclose(times, true, atol=1e-6)


def test_our_own_clock_ignores_frames_that_waited():
    true = np.arange(1500) / 100
    fetched = np.where((true > 6) & (true < 9), 9, true)
    _, _, times = place(readings_at(np.where(fetched == true, true, None), fetched))
    np.testing.assert_allclose(times, true, atol=1e-6)


def test_an_unreadable_stamp_is_one_frame_and_hides_no_loss():
    readings = [Reading(n, n / 100, n / 100) for n in (1, 2)] + [Reading(None, None, 0.03)]
    gaps, numbers, times = place([*readings, Reading(7, 0.07, 0.07)], STAMP, period_s=0.01)
    assert gaps == [Gap(3, 3, "lost in the camera or its driver")]
    np.testing.assert_allclose(times, numbers / 100)


def test_six_digit_times_invent_no_loss_in_a_long_run():
    true = 1500 + np.arange(20000) / 1000
    gaps, _, times = place(readings_at([float(f"{t:g}") for t in true], true), CAMERA, period_s=0.001)
    assert gaps == []
    np.testing.assert_allclose(np.diff(times), 0.001, rtol=0.03)


def test_a_restart_is_bridged_by_our_clock_although_the_last_frames_waited():
    timeline = Timeline(ARRIVAL, 0.01, triggered=False, skip_cause="")
    for n in range(100):
        timeline.place(Reading(n, n / 100, 50.0 if n == 0 else 53.0))
    timeline.interrupt("overflow")
    assert timeline.place(Reading(0, 0.0, 53.1)) == Gap(100, 210, "overflow (count estimated from the time)")
    assert timeline.place(Reading(1, 0.01, 53.11)) is None
    assert (timeline.number, timeline.time_s) == (311, pytest.approx(3.11, abs=0.002))


def test_a_constant_clock_gives_no_period():
    assert measure_period(readings_at([0.0] * 50)) is None


def test_a_line_time_needs_its_direction():
    properties = {"ScanLineTime": "3750", "Binning": "2x2"}
    assert line_time_s(properties) is None
    assert line_time_s(properties | {"ScanDirection": "Up"}) == pytest.approx(-7.5e-6)
