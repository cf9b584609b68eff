"""Without noise, the engine is an SVD."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eigenbeat import IncrementalSVD
from tests.svd.helpers import denoised, exact_svd, low_rank


def assert_same_values(ours, movie):
    wanted = exact_svd(movie)[1]
    count = max(len(ours), len(wanted))
    ours, wanted = (np.pad(values, (0, count - len(values))) for values in (ours, wanted))
    assert np.abs(ours - wanted).max() <= 1e-4 * wanted[0] + 1e-6


@pytest.mark.parametrize(
    ("frames", "shape", "rank", "decay", "offset", "tile"),
    [
        (200, (32, 32), 5, 1, 0, "whole"),
        (200, (64, 80), 10, 0.5, 1000, "whole"),
        (200, (64, 80), 10, 0.5, 1000, 32),
        (100, (24, 30), 20, 1, 100, "whole"),
        (100, (24, 30), 20, 1, 100, 32),
        (300, (50, 50), 40, 1, 0, "whole"),  # more components than a block has frames
    ],
)
def test_low_rank_gives_numpys_values(frames, shape, rank, decay, offset, tile):
    movie = low_rank(frames, shape, rank, decay=decay, offset=offset)
    svd = IncrementalSVD(tile=tile).partial_fit(movie)
    assert_same_values(svd.singular_values_, movie)
    flat = svd.components_.reshape(len(svd.components_), -1)
    assert np.abs(flat @ flat.T - np.eye(len(flat))).max() < 1e-4
    assert abs(flat[0] @ exact_svd(movie)[2][0]) > 0.9999
    np.testing.assert_allclose(svd.mean_, movie.mean(axis=0), atol=1e-4, rtol=1e-5)


@given(st.sampled_from([1, 2, 17, 32, 33, 70]), st.integers(1, 70), st.integers(1, 90), st.integers(1, 4))
def test_any_size_and_length(frames, height, width, rank):
    movie = low_rank(frames, (height, width), rank, offset=10)
    result = denoised(movie)
    np.testing.assert_allclose(result[:], movie, atol=2e-3)
    assert_same_values(result.singular_values, movie)


@given(st.lists(st.integers(0, 100), max_size=8))
def test_the_split_and_looking_in_between_change_nothing(cuts):
    movie = low_rank(100, (20, 24), 3) + np.random.default_rng(1).standard_normal((100, 20, 24))
    svd = IncrementalSVD()
    for piece in np.split(movie, sorted(cuts)):
        if svd.partial_fit(piece).n_samples_seen_:
            assert len(svd.movie_) == svd.n_samples_seen_
    np.testing.assert_array_equal(svd.movie_[:], denoised(movie)[:])


def test_one_frame_at_a_time_from_a_reused_buffer():
    movie = low_rank(75, (16, 32), 4).astype(np.float32)
    svd, buffer = IncrementalSVD(tile="whole"), np.empty((1, 16, 32), np.float32)
    for frame in movie:
        buffer[0] = frame
        svd.partial_fit(buffer)
    assert_same_values(svd.singular_values_, movie)


def test_segments_join_also_across_a_change_of_scene():
    movie = np.concatenate([low_rank(1500, (16, 16), 3, seed=seed, offset=5 * seed) for seed in (1, 2)])
    result = denoised(movie, fps=10)
    assert len(list(result.segments())) == 3
    np.testing.assert_allclose(result[:], movie, atol=2e-3)
    assert_same_values(result.singular_values, movie)


def test_pixel_types_layouts_and_threads_agree():
    movie = (
        np.random.default_rng(0).poisson(60 + 8 * low_rank(70, (150, 140), 1).clip(-5, 5)).astype(np.uint8)
    )
    wanted = denoised(movie, threads=1)[:]
    for form in (movie.astype(">u2"), movie.astype(np.uint16), np.asfortranarray(movie, float)):
        np.testing.assert_array_equal(denoised(form, threads=2)[:], wanted)


@pytest.mark.parametrize("rank", [1, 6, 200])
def test_a_fixed_rank_is_kept(rank):
    movie = low_rank(260, (24, 24), 230, decay=0.99)
    assert next(denoised(movie, tile="whole", rank=rank).segments()).ranks.tolist() == [rank]


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        (np.zeros((4, 4)), "height, width"),
        (np.zeros((1, 4, 5)), "before were"),
        (np.full((1, 4, 4), np.nan), "NaN"),
    ],
)
def test_bad_frames_are_refused_and_spoil_nothing(frames, message):
    movie = low_rank(40, (4, 4), 2)
    svd = IncrementalSVD().partial_fit(movie[:20])
    with pytest.raises(ValueError, match=message):
        svd.partial_fit(frames)
    assert_same_values(svd.partial_fit(movie[20:]).singular_values_, movie)
