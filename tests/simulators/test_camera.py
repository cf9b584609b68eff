import numpy as np
import pytest
from scipy import stats

from simulators import Camera, Simulation
from simulators.camera import Sensor

PLAIN = {"gain": 1.0, "gain_spread": 0, "read_noise_spread": 0, "row_noise": 0, "hot_share": 0}


def expose(camera, photons, shape=(500, 1000), key=0):
    return Sensor(camera, shape, photons, 0).expose(np.ones(shape, np.float32), 1.0, key)


@pytest.mark.parametrize("photons", [0.3, 3.9, 5, 20, 60, 5000])
def test_shot_noise_follows_the_poisson_law(photons):
    counts = expose(Camera(**PLAIN, read_noise=0, dark_offset=0), photons).ravel()
    observed = np.cumsum(np.bincount(counts)) / counts.size
    expected = stats.poisson.cdf(np.arange(len(observed)), photons)
    assert np.abs(observed - expected).max() < 1.95 / np.sqrt(counts.size)  # KS at 0.1%
    assert counts.var() == pytest.approx(photons, rel=0.01)


def test_read_noise_is_normal_into_its_tails():
    z = (expose(Camera(**PLAIN, read_noise=3000, dark_offset=30000), 0, (2000, 2000)) - 30000.0) / 3000
    assert stats.kstest(z.ravel(), "norm").pvalue > 0.001
    assert np.count_nonzero(abs(z) > 4) == pytest.approx(2 * stats.norm.sf(4) * z.size, rel=0.25)


@pytest.mark.parametrize("shape", [(32, 32), (1, 1024), (1024, 1)])
def test_noise_has_no_pattern_that_an_svd_finds(shape):
    camera = Camera(**PLAIN)
    noise = np.stack([expose(camera, 60, shape, key).ravel() for key in range(1024)]) - 160.0
    largest = np.linalg.norm(noise / noise.std(), 2)
    assert largest == pytest.approx(2 * np.sqrt(1024), rel=0.012)  # the Marchenko-Pastur edge


def test_neighbours_in_space_and_time_are_uncorrelated():
    noise = np.stack([expose(Camera(**PLAIN), 60, (128, 128), key) for key in range(64)]) - 160.0
    correlation = np.fft.irfftn(abs(np.fft.rfftn(noise / noise.std())) ** 2) / noise.size
    assert np.abs(correlation.ravel()[1:]).max() < 5.5 / np.sqrt(noise.size)


def test_row_noise_is_shared_along_a_row():
    frame = expose(Camera(**PLAIN | {"row_noise": 3}), 0)
    assert frame.mean(axis=1).std() == pytest.approx(3, rel=0.1)
    assert frame.mean(axis=0).std() < 0.1


def test_fixed_patterns_are_in_the_clean_frame_and_noise_is_not():
    simulation = Simulation("quiet", size=(40, 30), camera=Camera(gain_spread=0.1, hot_share=0.01))
    movie, clean, hot = simulation.movie(1000), simulation.clean_frame(0), simulation.sensor.hot
    z = (movie.mean(axis=0) - clean) / movie.std(axis=0) * np.sqrt(1000)
    assert abs(z.mean()) < 0.1
    assert z.std() == pytest.approx(1, abs=0.07)
    assert clean[hot].mean() > 2 * clean[~hot].mean()


@pytest.mark.parametrize(("bits", "dtype"), [(8, np.uint8), (12, np.uint16), (16, np.uint16)])
def test_counts_clip_at_the_bit_depth_only_with_a_high_gain(bits, dtype):
    assert expose(Camera(bits=bits, hot_share=0), 5000).max() < 2**bits - 1
    clipped = expose(Camera(bits=bits, gain=50), 5000)
    assert clipped.dtype == dtype
    assert (clipped == 2**bits - 1).all()


@pytest.mark.parametrize("line_time_s", [1e-3, -1e-3])
def test_a_rolling_shutter_samples_each_row_later(line_time_s):
    rolling = Simulation("wave", size=(20, 20), fps=1000, camera=Camera(line_time_s=line_time_s))
    still = Simulation("wave", size=(20, 20), fps=1000)
    expected = still.clean_frame(350 + round(15_000 * line_time_s))[15]
    np.testing.assert_allclose(rolling.clean_frame(350)[15], expected, rtol=2e-3)
    assert not np.allclose(still.clean_frame(350)[15], expected, rtol=2e-2)
