import subprocess
import sys

import numpy as np
import pytest

from simulators import Simulation
from streamer.cardiac.monitor import Monitor
from streamer.svd.engine import Engine
from streamer.svd.options import Options
from tests.cardiac.helpers import denoised, filmed, kinds, status_of, transients


@pytest.mark.parametrize(("scene", "polarity"), [("wave", 1), ("culture", 1), ("voltage", -1)])
def test_every_beat_is_found_with_its_polarity_and_no_event_is_invented(scene, polarity):
    sim, movie, times_s = filmed(scene)
    status = status_of(movie, times_s)
    lags_s = np.array([beat.activation_s for beat in status.beats]) - sim.beat_times_s(9.2)
    assert np.ptp(lags_s) < 0.01 and 0 < lags_s[0] < 0.2
    assert (status.polarity, status.contraction, status.events) == (polarity, False, ())


def test_fluorescence_that_also_moves_is_not_read_as_contraction():
    status = status_of(*filmed("moving")[1:])
    assert (status.beat_count, status.polarity, status.contraction) == (9, 1, False)


def test_bright_field_is_read_as_contraction():
    status = status_of(*filmed("brightfield", photons=2000)[1:])
    assert (status.beat_count, status.contraction) == (9, True)


@pytest.mark.parametrize(("period_s", "fps"), [(0.05, 500.0), (10.0, 20.0)])
def test_the_fastest_and_the_slowest_rhythm(period_s, fps):
    sim, movie, times_s = filmed("wave", 9.2 * period_s, (32, 32), fps, period_s=period_s, photons=300)
    status = status_of(movie, times_s, fps)
    assert status.beat_count == len(sim.beat_times_s(times_s[-1]))
    assert status.beats[4].cycle_length_ms == pytest.approx(1000 * period_s, rel=0.01)
    assert status.enough_at_beat and not status.events


def test_beats_show_when_drift_is_the_first_component():
    sim, _, times_s = filmed("wave")
    frames = sim.movie(len(times_s)) + (np.linspace(0, 600, 64) * times_s[:, None, None] ** 2 / 20).astype(
        "f4"
    )
    movie = denoised(frames)
    assert np.corrcoef(movie.trace, times_s**2)[0, 1] > 0.99
    assert status_of(movie, times_s).beat_count == 9


@pytest.mark.parametrize(("scene", "beats"), [("quiet", 0), ("wave", 9)])
def test_a_flickering_lamp_gives_no_beats_and_hides_none(scene, beats):
    sim, _, times_s = filmed(scene, photons=1000)
    frames = sim.movie(len(times_s)) * (1 + 0.01 * np.sin(2 * np.pi * 7.3 * times_s))[:, None, None]
    assert status_of(denoised(frames.astype("f4")), times_s).beat_count == beats


def test_segment_joins_and_checkpoints_change_no_beat():
    sim, movie, times_s = filmed("wave")
    whole, frames = status_of(movie, times_s), sim.movie(len(times_s))
    for pieces in (3, 7):  # with joins in a decay, at rest and in an upstroke
        cut = status_of(denoised(frames, pieces=pieces), times_s)
        assert [b.activation_s for b in cut.beats] == pytest.approx(
            [b.activation_s for b in whole.beats], abs=0.01
        )
        assert [b.number for b in cut.beats] == [*range(1, 10)]
        assert cut.gauge.beats == 9 and not cut.events

    engine, monitor, counts = Engine(sim.shape, 100, Options()), Monitor(fps=100, min_seconds=0), []
    for number, frame in enumerate(frames):
        engine.append(frame)
        if number % 100 == 99:
            segment = engine.checkpoint()
            monitor.update(segment, times_s[: segment.frames], False)
            counts.append(monitor.status.beat_count)
    monitor.update(engine.finish(), times_s, True)
    assert counts == [*range(1, 10)]
    assert [b.activation_s for b in monitor.status.beats] == [b.activation_s for b in whole.beats]
    assert monitor.maps().maps["catd80_ms"].values.shape == sim.shape


@pytest.mark.parametrize(
    ("scene", "kind", "beats"),
    [
        ("ectopic", "premature beat", 9),
        ("pause", "pause", 8),
        ("ead", "early after-transient", 9),
        ("dad", "delayed after-transient", 9),
    ],
)
def test_an_abnormal_event_is_named_and_holds_off_the_stop(scene, kind, beats):
    sim, movie, times_s = filmed(scene)
    status, truth = status_of(movie, times_s), sim.events[0]
    assert (kinds(status), status.beat_count) == ([kind], beats)
    assert status.stop_at_s is None and not status.gauge.enough and kind in status.gauge.reason
    if box := status.events[0].box:
        x, y, width, height = box
        assert truth.region[y + height // 2, x + width // 2]
        assert width * height < truth.region.size / 2
        assert status.events[0].time_s == pytest.approx(truth.time_s, abs=0.08)


@pytest.mark.parametrize("pieces", [1, 2])
def test_one_cell_that_fires_once_is_found_where_four_regions_meet(pieces):
    frames = Simulation("wave", size=(128, 128), photons=200).movie(1400).astype(np.float32)
    frames[590:598, 28:36, 27:37] += 0.5 * np.ptp(frames.mean((1, 2)))
    status = status_of(denoised(frames, pieces=pieces), np.arange(1400) / 100)
    (event,) = status.events
    x, y, width, height = event.box
    assert (event.kind, event.time_s) == ("delayed after-transient", pytest.approx(5.94, abs=0.05))
    assert x <= 32 <= x + width <= x + 16 and y <= 32 <= y + height <= y + 16


def test_the_stop_waits_for_min_beats_and_min_seconds():
    _, movie, times_s = filmed("wave")
    prompt, patient, waiting = (status_of(movie, times_s, min_seconds=s) for s in (0, 7, 30))
    assert prompt.enough_at_beat == patient.enough_at_beat == waiting.enough_at_beat == 5
    assert prompt.beats[4].activation_s + 0.5 < prompt.stop_at_s < prompt.beats[5].activation_s
    assert 7 <= patient.stop_at_s < 8
    assert waiting.stop_at_s is None and waiting.gauge.seconds_needed == pytest.approx(21, abs=1)
    assert status_of(movie, times_s, min_beats=8).enough_at_beat == 8
    assert "mean beat only" in prompt.gauge.reason


def test_the_estimated_error_is_near_the_true_one():
    sim, movie, times_s = filmed("wave", photons=10)
    gauge, offsets = status_of(movie, times_s).gauge, np.arange(-8, 72)
    mean = movie[:][np.rint(100 * sim.beat_times_s(9.2)).astype(int)[:, None] + offsets].mean(0)
    expected = sim.expected_beat(offsets / 100)
    truth = np.quantile(np.sqrt(np.mean((mean - expected) ** 2, 0)) / np.ptp(expected, axis=0), 0.9)
    assert 0.8 < gauge.error / truth < 1.5
    finer = status_of(movie, times_s, precision=gauge.error / 2).gauge
    assert finer.beats_needed == pytest.approx(3 * 9, abs=2) and 0.2 < finer.progress < 0.3


def test_beat_to_beat_variation_counts():
    steady, varying = (status_of(*filmed("wave", photons=1000, amplitude_cv=cv)[1:]) for cv in (0, 0.2))
    assert varying.gauge.error > 5 * steady.gauge.error and varying.enough_at_beat is None


def test_alternans_is_judged_on_odd_and_even_beats_apart():
    assert status_of(*filmed("alternans", photons=300, alternans=0.4)[1:]).gauge.enough


@pytest.mark.parametrize(
    ("scene", "keywords", "reason"),
    [
        ("quiet", {}, "no beats"),
        ("fibrillation", {}, ""),
        ("stopped", {"event_beat": 2}, "no beat for"),
        ("irregular", {"interval_cv": 0.4}, "irregular"),
        ("bleaching", {"bleach_s": 5.0, "photons": 15}, "bleaching"),
    ],
)
def test_it_is_never_enough_without_a_lasting_regular_beat(scene, keywords, reason):
    status = status_of(*filmed(scene, **keywords)[1:])
    assert status.enough_at_beat is None and status.gauge.beats_needed is None
    assert reason in status.gauge.reason


def test_latency_and_lost_capture():
    sim, movie, times_s = filmed("pause")
    for pacing, latency_ms in (({"stimuli_s": np.arange(9) + 0.28}, 20), ({"pacing_ms": 1000}, 300)):
        status = status_of(movie, times_s, **pacing)
        lags_ms = 1000 * (np.array([beat.activation_s for beat in status.beats]) - sim.beat_times_s(9.2))
        assert [beat.latency_ms for beat in status.beats] == pytest.approx(latency_ms + lags_ms)
        assert all(beat.captured for beat in status.beats)
        assert [round(e.time_s, 1) for e in status.events if e.kind == "lost capture"] == [6.4]
    unpaced = status_of(*filmed("wave")[1:], pacing_ms=730)
    assert not any(beat.captured for beat in unpaced.beats) and unpaced.stop_at_s is None


def test_a_new_rate_begins_a_new_mean():
    times_s, beats_s = np.arange(1400) / 100, np.concatenate([np.arange(8) + 0.4, np.arange(8, 13.6, 0.6)])
    light = 500 + 300 * transients(times_s, beats_s, scale=0.6)[:, None, None] * np.ones((16, 16))
    status = status_of(denoised(np.random.default_rng(0).poisson(light).astype("u2")), times_s)
    assert status.beat_count == 18 and 8 <= status.gauge.beats <= 10


def test_trials_are_counted_as_beats_are():
    sim, movie, times_s = filmed("wave")
    assert status_of(movie, times_s, onsets_s=sim.beat_times_s(9.2) - 0.1).enough_at_beat == 5
    silent = status_of(*filmed("quiet")[1:], onsets_s=np.arange(9.0))
    assert silent.beat_count == 9 and silent.enough_at_beat is None


def test_a_marker_resets_the_gauge_at_once():
    _, movie, times_s = filmed("wave")
    monitor = Monitor(fps=100, min_seconds=0, most_beats=4)
    monitor.update(next(movie.segments()), times_s, False)
    assert monitor.status.stop_at_s and (len(monitor.status.beats), monitor.status.beat_count) == (4, 9)
    monitor.mark(9.2, "baseline")
    assert (monitor.status.gauge.condition, monitor.status.stop_at_s) == ("baseline (2)", None)


def test_a_sample_of_the_tiles_finds_the_same_beats():
    sim = Simulation("wave", size=(256, 128), fps=30, seed=1)
    monitor = Monitor(fps=30, most_tiles=3)
    monitor.update(next(denoised(sim.movie(186), 30).segments()), np.arange(186) / 30, True)
    assert monitor.status.beat_count == 6


@pytest.mark.parametrize(
    "bad", [{"precision": 3}, {"min_beats": 1}, {"polarity": "left"}, {"stimuli_s": [2, 1]}]
)
def test_bad_settings_are_refused(bad):
    with pytest.raises(ValueError, match="must be"):
        Monitor(fps=100, **bad)


def test_the_monitor_brings_no_heavy_library():
    code = "import sys, streamer.cardiac.monitor; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"scipy.signal", "scipy.ndimage", "scipy.sparse", "matplotlib"} & set(loaded.split())
