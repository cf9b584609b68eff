import numpy as np
import pytest

from simulators import Camera, Simulation
from streamer.cardiac.beats import measure_trace
from streamer.cardiac.maps import map_beats
from streamer.cardiac.settings import Settings
from streamer.cardiac.study import follow
from streamer.cardiac.velocity import conduction
from tests.cardiac.helpers import denoised, filmed, study_of

SIZE = (96, 64)


def values(found, key, condition=0):
    return found.conditions[condition].maps.maps[key].values


def test_maps_match_the_truth():
    sim, movie, times_s = filmed("culture", size=SIZE)
    found = study_of(movie, times_s, pixel_size_um=sim.pixel_size_um)
    assert np.mean(np.isfinite(values(found, "activation_ms")) == sim.mask) > 0.93
    assert np.nanstd(values(found, "activation_ms") - sim.activation_ms) < 3
    assert np.nanmedian(np.abs(values(found, "catd80_ms") / sim.duration_ms(80) - 1)) < 0.03
    assert np.nanmedian(values(found, "cv_cm_s")) == pytest.approx(np.nanmedian(sim.velocity_cm_s), rel=0.05)
    assert np.nanmedian(values(found, "dominant_frequency_hz")) == pytest.approx(1, abs=0.01)
    assert np.nanmean(values(found, "out_of_step")[sim.out_of_step > 0]) > 0.9
    assert np.nanmean(values(found, "out_of_step")[sim.mask]) < 0.02
    assert np.nanmean(values(found, "motion")) < 0.01
    assert not found.conditions[0].maps.singularities


def test_binned_maps_keep_their_units():
    sim, movie, times_s = filmed("wave", size=SIZE)
    status = study_of(movie, times_s).status
    maps, _ = map_beats(movie, times_s, status.beats, status, Settings(fps=100), most_samples=400_000)
    assert maps.bin == 2 and maps.maps["cv_px_s"].unit == "pixels/s"
    assert np.nanmedian(maps.maps["cv_px_s"].values) == pytest.approx(
        np.nanmedian(sim.velocity_px_s), rel=0.05
    )


def test_headline_kinetics_are_not_smeared_by_the_waves_travel():
    sim, movie, times_s = filmed("wave", size=SIZE, crossing_s=0.25, photons=500)
    found = study_of(movie, times_s)
    assert measure_trace(found.trace, times_s)[3].rise_ms > 100
    assert found.conditions[0].measures["rise_ms"] == pytest.approx(35, rel=0.1)
    assert found.conditions[0].measures["catd80_ms"] == pytest.approx(
        np.nanmedian(sim.duration_ms(80)), rel=0.02
    )


@pytest.mark.parametrize("known", [True, False])
def test_saturated_pixels_are_left_out(known):
    sim = Simulation("wave", size=(64, 48), seed=3, photons=1000, camera=Camera(bits=12, gain=2.4))
    frames = sim.movie(920)
    saturated = frames.max(0) == 4095
    found = study_of(denoised(frames), np.arange(920) / 100, saturation=4095 if known else None)
    assert saturated.mean() > 0.5 and np.isnan(values(found, "catd50_ms")[saturated]).all()
    truth = np.median(sim.duration_ms(50)[~saturated])
    assert found.conditions[0].measures["catd50_ms"] == pytest.approx(truth, rel=0.02)
    assert "saturated" in found.status.warnings[0]


def test_f0_is_the_diastolic_level_minus_the_dark_offset():
    sim, movie, times_s = filmed("wave", size=SIZE)
    beat = sim.expected_beat(np.arange(-0.05, 0.5, 0.01))
    truth = np.median(np.ptp(beat, axis=0) / (beat[0] - sim.sensor.dark_offset))
    known, unknown = (study_of(movie, times_s, dark_offset=offset) for offset in (100, None))
    assert known.conditions[0].measures["dff"] == pytest.approx(truth, rel=0.03)
    assert np.nanmedian(values(known, "dff")) == pytest.approx(truth, rel=0.03)
    assert np.isnan(values(unknown, "dff")).all() and np.isnan(unknown.conditions[0].measures["dff"])
    assert "dark offset" in unknown.conditions[0].maps.maps["dff"].note


@pytest.mark.parametrize("line_time_s", [1.5e-4, -1.5e-4])
def test_a_rolling_shutter_is_corrected_or_declared(line_time_s):
    sim, movie, times_s = filmed(
        "wave", size=SIZE, photons=500, crossing_s=0.03, camera=Camera(line_time_s=line_time_s)
    )
    corrected, plain = (study_of(movie, times_s, line_time_s=known) for known in (line_time_s, None))
    errors = [np.nanstd(values(found, "activation_ms") - sim.activation_ms) for found in (corrected, plain)]
    assert errors[0] < 0.7 and errors[1] > 2.3
    notes = [found.conditions[0].maps.maps["cv_px_s"].note for found in (corrected, plain)]
    assert ["rolling shutter" in note for note in notes] == [False, True]


def test_a_wave_too_fast_to_see_is_nan_with_a_reason():
    maps = study_of(*filmed("wave", crossing_s=0.0005)[1:]).conditions[0].maps.maps
    for key in ("activation_ms", "cv_px_s"):
        assert np.isnan(maps[key].values).all() and "timing noise" in maps[key].note
    assert np.isfinite(maps["catd80_ms"].values).mean() > 0.95


def test_discordant_alternans_has_both_signs_and_does_not_cancel():
    found = study_of(*filmed("discordant", size=SIZE, bleach_s=40.0)[1:])
    left, right = (np.nanmedian(side) for side in np.hsplit(values(found, "alternans"), [24, 72])[::2])
    assert (left, right) == pytest.approx((0.25, -0.25), abs=0.02)
    assert found.conditions[0].measures["alternans"] == pytest.approx(0.25, abs=0.02)


def test_deep_alternans_is_not_out_of_step():
    found = study_of(*filmed("alternans", alternans=0.8, photons=300)[1:])
    assert found.status.beat_count == 9 and np.nanmean(values(found, "out_of_step")) < 0.01
    assert found.conditions[0].measures["alternans"] == pytest.approx(0.8, abs=0.02)


def test_a_spiral_has_one_singularity_at_its_core():
    found = study_of(*filmed("spiral", 4.0, SIZE, photons=300)[1:])
    ((x, y, _),) = found.conditions[0].maps.singularities
    assert np.hypot(x - 0.45 * SIZE[0], y - 0.5 * SIZE[1]) < 4
    assert found.conditions[0].measures["rate_hz"] == pytest.approx(3, rel=0.01)


def test_pixels_that_only_move_are_flagged():
    sim, _, times_s = filmed("culture", size=SIZE, photons=2000)
    moving = Simulation("moving", size=SIZE, seed=3, photons=2000, amplitude=0.0)
    frames = sim.movie(len(times_s))
    frames[..., 64:] = moving.movie(len(times_s))[..., 64:]
    motion = values(study_of(denoised(frames), times_s), "motion")
    assert np.nanmean(motion[:, :56]) < 0.02 and np.nanmean(motion[:, 72:]) > 0.9


def test_one_beat_can_be_mapped_alone():
    _, movie, times_s = filmed("ectopic", size=SIZE)
    origins = [values(study_of(movie, times_s, beat=number), "activation_ms") for number in (3, 7)]
    usual, ectopic = (np.unravel_index(np.nanargmin(times), times.shape) for times in origins)
    assert usual[1] < 5 and np.hypot(ectopic[0] - 0.75 * SIZE[1], ectopic[1] - 0.7 * SIZE[0]) < 6


def test_markers_split_a_run_into_conditions():
    sim, movie, times_s = filmed("drug", 12.2)
    before, after = study_of(movie, times_s, markers=[(sim.events[0].time_s, "drug")]).conditions
    assert [(c.name, len(c.beats), c.gauge.enough_at_beat) for c in (before, after)] == [
        ("baseline", 6, 5),
        ("drug", 6, 11),
    ]
    assert after.measures["catd80_ms"] / before.measures["catd80_ms"] == pytest.approx(1.27, abs=0.04)
    mapped = [np.nanmedian(c.maps.maps["catd80_ms"].values) for c in (before, after)]
    assert mapped == pytest.approx([c.measures["catd80_ms"] for c in (before, after)], rel=0.02)


def test_durations_are_corrected_for_rate():
    measures = study_of(*filmed("wave", 4.6, period_s=0.5)[1:]).conditions[0].measures
    assert measures["catd80_corrected_ms"] == pytest.approx(measures["catd80_ms"] / 0.5 ** (1 / 3), rel=0.002)


def test_a_region_has_its_own_activation_times():
    sim, movie, times_s = filmed("wave", size=SIZE)
    mask = np.zeros(sim.shape, bool)
    mask[20:28, 80:88] = True
    beats = follow(movie, times_s, Settings(fps=100), mask=mask)[0].status.beats
    truth = sim.beat_times_s(9.2) + sim.activation_ms[mask].mean() / 1000
    assert [beat.activation_s for beat in beats] == pytest.approx(truth, abs=0.002)


def test_velocity_points_along_the_wave_and_is_nan_where_waves_collide():
    y, x = np.indices((40, 40))
    assert conduction((3 * x + 4 * y) / 500, 1e-5)[0][:, 20, 20] == pytest.approx([60, 80])
    speed = np.hypot(*conduction(-np.abs(x - 20) / 100, 1e-5)[0])
    assert np.isnan(speed[:, 20]).all() and speed[:, 10] == pytest.approx(100)


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 5, 3), (33, 8, 8), (130, 1, 1), (520, 1, 1), (520, 2, 70)])
def test_tiny_movies(shape):
    frames = Simulation("wave", size=shape[:0:-1], photons=5000).movie(shape[0])
    assert study_of(denoised(frames), np.arange(shape[0]) / 100).status.beat_count == shape[0] // 100
