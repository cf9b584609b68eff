"""A movie behaves as the array that it stands for."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra import numpy as arrays

from tests.svd.helpers import denoised, exact_svd, low_rank

SHAPE = (1100, 37, 45)


@pytest.fixture(scope="module")
def pair():
    frames = low_rank(SHAPE[0], SHAPE[1:], 3, decay=0.5, offset=3)
    return denoised(frames, fps=10, tile=16), frames


def close(ours, wanted):
    assert np.shape(ours) == np.shape(wanted)
    np.testing.assert_allclose(ours, wanted, atol=2e-3, rtol=1e-4)


@given(arrays.basic_indices(SHAPE, allow_newaxis=True))
def test_basic_indices(pair, key):
    close(pair[0][key], pair[1][key])


@pytest.mark.parametrize(
    "key",
    [
        ([5, 1090, 5, -1],),
        (slice(None), np.eye(37, 45, dtype=bool)),
        (np.arange(1100) % 400 == 0, 3),
        (3, slice(None), [1, 2]),
        ([1, 2], ..., [3, 4]),
        ([],),
    ],
)
def test_advanced_indices(pair, key):
    close(pair[0][key], pair[1][key])


def test_frames_read_in_turn_are_those_read_afresh(pair):
    movie, frames = pair
    for number in range(1020, 1030):  # across a join
        close(movie[number], frames[number])
    for number in range(3):
        wanted = frames[number, 12:18, 12:18].mean()  # across tiles
        close(movie.binned(6, slice(number, number + 1))[0, 2, 2], wanted)
    assert np.abs(movie.without([0]).binned(6, slice(1)) - movie.binned(6, slice(1))).max() > 0.01


def test_an_index_out_of_range(pair):
    with pytest.raises(IndexError, match="1100"):
        pair[0][1100]


def test_sums_from_the_factors(pair):
    movie, frames = pair
    rng = np.random.default_rng(0)
    weights, images = rng.standard_normal((2, 1100)) / 30, rng.standard_normal((2, 37, 45)) / 40
    close(movie.combine(weights), np.tensordot(weights, frames, 1))
    close(movie.project(images), np.tensordot(frames, images, ((1, 2), (1, 2))))
    close(movie.binned(6, slice(1000, 1050))[:, 2, -1], frames[1000:1050, 12:18, 42:].mean(axis=(1, 2)))
    close(movie.mean + np.tensordot(movie.coefficients, movie.components, 1), frames)


def test_components_left_out(pair):
    movie, frames = pair
    courses, values, images = exact_svd(frames)
    close(movie.without([1])[:], frames - (values[1] * np.outer(courses[:, 1], images[1])).reshape(SHAPE))
    close(movie[7], frames[7])
    with pytest.raises(ValueError, match="choose among"):
        movie.without([50])
