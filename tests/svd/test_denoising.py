"""Small runs of the trials in benchmarks/quality.py."""

import numpy as np
import pytest

from benchmarks import quality
from simulators import Simulation
from streamer.svd.movie import Movie
from streamer.svd.refit import refit
from tests.svd.helpers import denoised, exact_svd


@pytest.mark.parametrize(("scene", "least_db"), [("wave", 3), ("culture", 3), ("moving", 1.5), ("spiral", 2)])
def test_ahead_of_the_best_batch_svd_with_no_seams(scene, least_db):
    result = quality.scene_figures(scene, size=(200, 136), frames=400, seed=5)
    assert result["ahead_db"] > least_db
    assert result["border_error"] < 1.25
    assert result["value_error"] < 0.02


@pytest.mark.parametrize(
    ("event", "least"), [("flash", 0.85), ("one-frame flash", 0.7), ("pixel", 0.7), ("after-transient", 0.7)]
)
def test_events_survive(event, least):
    assert least < np.median([quality.event_kept(event, seed) for seed in range(3)]) < 1.15


def test_a_step_of_a_thousandth_survives():
    assert quality.step_kept(0) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("kind", quality.NOISES)
def test_pure_noise_has_rank_zero(kind):
    noise = quality.noise(kind, (200, 72, 72), seed=0)
    movie = denoised(100 + noise)
    assert movie.rank == 0
    assert np.mean((movie[:] - 100) ** 2) < 0.03 * noise.var()


@pytest.mark.parametrize("change", quality.CHANGES)
def test_no_frame_of_a_changing_scene_is_worse_than_the_cameras(change):
    assert quality.worst_frame(change) < 1.1


def test_what_is_kept_for_an_audit():
    simulation = Simulation("wave", size=(100, 70), photons=200)
    frames = simulation.movie(150)
    movie = denoised(frames)
    averages, edges = movie.coarse()
    assert edges[-2:].tolist() == [148, 150]
    raw = np.add.reduceat(frames[:, 48:64, 64:80].mean(axis=(1, 2)), edges[:-1]) / np.diff(edges)
    truth = frames - simulation.clean_movie(150)
    assert np.std(averages[:, 3, 4] - raw) < 0.5 * truth.std() / 32
    assert np.median(movie.noise / truth.std(axis=0)) == pytest.approx(1, abs=0.05)
    assert np.mean(movie.residual_rms) == pytest.approx(truth.std(), rel=0.1)
    assert movie.peak.max() == frames.max()


def test_the_trace_is_the_batch_svds_and_rises_with_calcium():
    frames = Simulation("culture", size=(96, 80)).movie(300)
    movie = denoised(frames)
    courses, values, _ = exact_svd(frames)
    assert abs(np.corrcoef(movie.trace, courses[:, 0])[0, 1]) > 0.999
    assert np.corrcoef(movie.trace, frames.mean(axis=(1, 2)))[0, 1] > 0.9
    assert movie.singular_values[0] == pytest.approx(values[0], rel=0.01)


def test_a_second_pass_keeps_the_images_and_helps_a_spiral():
    simulation = Simulation("spiral", size=(64, 64), photons=300)
    frames, clean = simulation.movie(300), simulation.clean_movie(300)
    first = denoised(frames)
    second = Movie([refit(next(first.segments()), iter(frames), 100)])
    np.testing.assert_array_equal(next(second.patches()).images, next(first.patches()).images)
    assert np.mean((second[:] - clean) ** 2) < np.mean((first[:] - clean) ** 2)
    np.testing.assert_allclose(second.coarse()[0], first.coarse()[0], atol=2)


@pytest.mark.parametrize("sigma", [1, 300])
def test_a_lone_pixel_survives_in_the_first_block_at_any_gain(sigma):
    frames = np.random.default_rng(0).normal(0, sigma, (200, 64, 64)).astype(np.float32)
    frames[10:20, 30, 40] += 8 * sigma
    assert denoised(frames)[10:20, 30, 40].mean() > 6 * sigma
