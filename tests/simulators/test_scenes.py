import itertools

import numpy as np
import pytest

from acquisition.errors import UserError
from acquisition.simulated import SimulatedSource
from benchmarks.prepared import PreparedSource
from simulators import SCENES, Camera, Simulation


def upstrokes_s(trace, fps):
    above = trace > (trace.min() + trace.max()) / 2
    return np.flatnonzero(above[1:] & ~above[:-1]) / fps


@pytest.mark.parametrize("scene", SCENES)
@pytest.mark.parametrize("size", [(1, 1), (3, 1), (1, 2), (61, 47)])
def test_any_frame_can_be_made_alone_at_any_size(scene, size):
    simulation = Simulation(scene, size=size, fps=7, seed=3)
    movie = simulation.movie(50)
    assert movie.shape == (50, size[1], size[0])
    assert np.array_equal(Simulation(scene, size=size, fps=7, seed=3).movie([43, 2]), movie[[43, 2]])
    assert not np.array_equal(Simulation(scene, size=size, fps=7, seed=4).movie(50), movie)
    assert np.array_equal(np.isfinite(simulation.activation_ms), simulation.mask)
    assert simulation.velocity_cm_s.shape == simulation.duration_ms().shape == simulation.shape


@pytest.mark.parametrize(("scene", "sign"), [("wave", 1), ("culture", 1), ("voltage", -1)])
def test_the_maps_are_what_the_clean_frames_show(scene, sign):
    simulation = Simulation(scene, size=(60, 48), fps=1000)
    mask, beat_ms = simulation.mask, 1000 * simulation.beat_times_s(1)[0]
    traces = sign * simulation.clean_movie(1200)[:, mask]
    steepest = np.gradient(traces, axis=0).argmax(axis=0)
    np.testing.assert_allclose(steepest - beat_ms, simulation.activation_ms[mask], atol=1)
    high = traces > traces.min(axis=0) + 0.2 * np.ptp(traces, axis=0)
    recovered = len(traces) - high[::-1].argmax(axis=0)
    np.testing.assert_allclose(recovered - steepest, simulation.duration_ms(80)[mask], atol=2)


def test_velocity_is_distance_over_crossing_time():
    simulation = Simulation("wave", size=(100, 60), crossing_s=0.2)
    np.testing.assert_allclose(simulation.velocity_px_s, 500, rtol=0.01)
    np.testing.assert_allclose(simulation.velocity_cm_s, 10, rtol=0.01)


@pytest.mark.parametrize(
    ("scene", "count"), [("wave", 12), ("irregular", None), ("ectopic", 12), ("pause", 11), ("stopped", 6)]
)
def test_the_beat_times_are_the_upstrokes_of_the_clean_frames(scene, count):
    simulation = Simulation(scene, size=(8, 8), crossing_s=0)
    found = upstrokes_s(simulation.clean_movie(1200).mean(axis=(1, 2)), 100)
    np.testing.assert_allclose(found, simulation.beat_times_s(12), atol=0.02)
    assert len(found) == count if count else np.diff(found).std() > 0.1


def test_a_run_has_no_end():
    simulation = Simulation("wave", size=(4, 4))
    assert np.array_equal(simulation.clean_frame(8_640_040), simulation.clean_frame(40))


def test_out_of_step_cells_keep_their_own_time_and_fibroblasts_are_silent():
    simulation = Simulation("culture", size=(128, 96), fps=20)
    movie, labels = simulation.clean_movie(400), simulation.out_of_step
    assert labels.max() >= 2
    for label in range(1, labels.max() + 1):
        own = movie[:, labels == label].mean(axis=1)
        assert abs(np.corrcoef(own, movie[:, simulation.mask].mean(axis=1))[0, 1]) < 0.5
    silent = np.ptp(movie, axis=0) == 0
    assert silent.mean() > 0.03
    assert np.array_equal(silent, ~simulation.mask & (labels == 0))


def test_alternans_has_the_size_asked_for_and_discordant_halves_are_opposite():
    movie = Simulation("discordant", size=(40, 8), alternans=0.3).clean_movie(range(20, 220))
    even, odd = np.ptp(movie.reshape(2, 100, 8, 40), axis=1)
    np.testing.assert_allclose(1 - odd[:, 0] / even[:, 0], 0.3, atol=0.01)
    np.testing.assert_allclose(1 - even[:, -1] / odd[:, -1], 0.3, atol=0.01)


@pytest.mark.parametrize("scene", ["ead", "dad", "flash"])
def test_a_local_event_is_where_and_when_it_is_said_to_be(scene):
    simulation = Simulation(scene, size=(60, 40))
    extra = simulation.clean_movie(700) - Simulation("wave", size=(60, 40)).clean_movie(700)
    (event,) = simulation.events
    np.testing.assert_allclose(
        upstrokes_s(extra[:, event.region].mean(axis=1), 100), [event.time_s], atol=0.02
    )
    assert extra[:, event.region].sum() > 0.8 * extra.sum()


def test_bleaching_dims_the_light_above_the_dark_offset():
    light = Simulation("bleaching", size=(4, 4), bleach_s=10).clean_movie([0, 1000]) - 100
    np.testing.assert_allclose(light[1] / light[0], np.exp(-1), rtol=1e-4)


def test_contraction_moves_the_tissue_as_an_independent_resampler_does():
    from scipy.ndimage import map_coordinates

    camera = Camera(gain_spread=0, hot_share=0)
    simulation = Simulation("brightfield", size=(50, 40), fps=200, crossing_s=0, motion_px=3, camera=camera)
    movie = simulation.clean_movie(200)
    peak = movie[np.argmax(((movie - movie[20]) ** 2).sum(axis=(1, 2)))]
    places = np.indices((40, 50)) - simulation.scene.shift_px
    np.testing.assert_allclose(peak, map_coordinates(movie[20], places, order=1, mode="nearest"), atol=0.5)


@pytest.mark.parametrize("scene", ["wave", "culture", "moving"])
def test_the_expected_beat_is_the_mean_of_many_varied_beats(scene):
    simulation = Simulation(scene, size=(60, 48), fps=1000, interval_cv=0.02, amplitude_cv=0.1)
    offsets_s = np.array([-0.05, 0.1, 0.4])
    beats = [simulation.clean_movie(np.rint(1000 * (t + offsets_s))) for t in simulation.beat_times_s(300)]
    error = np.mean(beats, axis=0) - simulation.expected_beat(offsets_s)
    assert np.sqrt(np.mean(error**2)) < 0.01 * np.ptp(simulation.expected_beat(offsets_s), axis=0).mean()


def test_the_source_streams_the_simulation():
    source = SimulatedSource("wave", size=(6, 4), fps=50, frames=3, camera=Camera(bits=8))
    frames = list(source.frames())
    assert [(frame.number, frame.time_s) for frame in frames] == [(0, 0), (1, 0.02), (2, 0.04)]
    assert np.array_equal([frame.pixels for frame in frames], source.simulation.movie(3))
    assert (source.info.shape, source.info.dtype, source.info.saturation) == ((4, 6), "uint8", 255)
    assert len(list(itertools.islice(SimulatedSource("quiet", size=(1, 1)).frames(), 5000))) == 5000


@pytest.mark.parametrize(
    ("scene", "options", "message"),
    [
        ("cultur", {}, "choose from wave, culture"),
        ("wave", {"size": (0, 4)}, "at least 1x1"),
        ("wave", {"size": (10**6, 10**6)}, "at most 8192"),
        ("wave", {"fps": float("nan")}, "fps is nan"),
        ("wave", {"seed": -1}, "seed is -1"),
        ("wave", {"period_s": 0}, "period_s is 0"),
    ],
)
def test_bad_settings_are_named(scene, options, message):
    with pytest.raises(UserError, match=message):
        SimulatedSource(scene, **options)


def test_prepared_frames_beat_and_their_noise_does_not_repeat():
    source = PreparedSource(size=(32, 200), fps=100, frames=1000, seconds=10)
    movie = np.stack([frame.pixels for frame in source.frames()]).astype(float)
    assert source.frame(7).flags.c_contiguous
    assert movie.shape[1:] == source.info.shape
    np.testing.assert_allclose(np.diff(upstrokes_s(movie.mean(axis=(1, 2)), 100)), [1] * 9, atol=0.011)
    tile = movie[:, :32].reshape(1000, -1)
    values = np.linalg.svd((tile - tile.mean(axis=0)) / np.sqrt(tile - 100).mean(axis=0), compute_uv=False)
    edge = np.sqrt(2) * (np.sqrt(1000) + 32)  # two counts an electron
    assert values[0] > 5 * edge
    assert values[12] == pytest.approx(edge, rel=0.07)
