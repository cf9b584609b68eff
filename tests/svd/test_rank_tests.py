"""The three public tests of a component."""

import numpy as np
import pytest
from scipy import integrate

import eigenbeat
from benchmarks import ding
from streamer.svd.diagnostics import judge
from streamer.svd.random_matrix import marchenko_pastur_cdf


@pytest.mark.parametrize("ratio", [0.01, 0.3, 0.9])
def test_the_law_is_the_integral_of_its_density(ratio):
    low, high = (1 - ratio**0.5) ** 2, (1 + ratio**0.5) ** 2
    for value in np.linspace(low, high, 5):
        wanted = integrate.quad(
            lambda x: ((high - x) * (x - low)) ** 0.5 / (2 * np.pi * ratio * x), low, value
        )[0]
        assert marchenko_pastur_cdf(value, ratio) == pytest.approx(wanted, abs=1e-6)


@pytest.mark.parametrize("kind", ding.KINDS)
def test_dings_fit_finds_rank_noise_and_pixels(kind):
    series, smallest = ding.series(4, (64, 80))
    noise, pixels = ding.noise(kind, series.shape, seed=0)
    fit = eigenbeat.fit_noise(series + noise * smallest**0.5, centre=False)
    assert fit.rank == 20
    assert fit.variance == pytest.approx(smallest * noise.var(), rel=0.02)
    assert fit.effective_pixels == pytest.approx(pixels, rel=0.2)


def test_noise_free_frames_have_their_own_rank():
    assert eigenbeat.fit_noise(ding.series(2, (20, 20))[0]).rank == 19


def test_periodograms_pass_white_noise_at_about_their_level():
    rng = np.random.default_rng(0)
    assert (
        0.93
        < np.mean([eigenbeat.cumulative_periodogram(rng.standard_normal(400)).white for _ in range(500)])
        < 0.99
    )
    assert (
        np.mean([eigenbeat.frame_periodogram(rng.standard_normal((30, 41))).white for _ in range(200)]) > 0.9
    )
    assert not eigenbeat.cumulative_periodogram(np.sin(np.arange(400) / 9) + rng.standard_normal(400)).white
    assert not eigenbeat.frame_periodogram(rng.standard_normal((30, 41)).cumsum(axis=0)).white


def test_structure_is_a_z_score_also_in_uneven_noise():
    rng = np.random.default_rng(0)
    scores = [
        eigenbeat.image_structure(rng.standard_normal((40, 40)) * np.arange(40) ** 2) for _ in range(300)
    ]
    assert np.std(scores) == pytest.approx(1, abs=0.15)


def test_a_one_frame_flash_is_signal_although_it_is_white():
    rng = np.random.default_rng(0)
    cell = np.pad(np.ones((8, 8)), 12)
    verdict = judge(cell, np.eye(200)[50], 2, 1)
    assert verdict.periodogram.white and verdict.signal
    assert not judge(rng.standard_normal((32, 32)), rng.standard_normal(200), 1.01, 1).signal
