"""What the engine shows while it runs."""

import numpy as np
import pytest

from simulators import Simulation
from streamer.svd.engine import Engine
from streamer.svd.grid import cut
from streamer.svd.movie import Movie
from streamer.svd.options import Options
from tests.svd.helpers import exact_svd


@pytest.fixture(scope="module")
def run():
    simulation = Simulation("wave", size=(150, 100))
    frames, engine = simulation.movie(360), Engine(simulation.shape, 100, Options())
    for frame in frames[:320]:
        engine.append(frame)
    return engine, frames, simulation.clean_movie(360)


def test_live_singular_values_are_the_noise_free_ones(run):
    engine, _, clean = run
    assert engine.spectrum.rank >= 2
    np.testing.assert_allclose(engine.spectrum.singular_values[:2], exact_svd(clean[:320])[1][:2], rtol=0.03)


@pytest.mark.parametrize("bin", [1, 4])
def test_a_preview_denoises_and_traces_frames_that_it_has_not_absorbed(run, bin):
    engine, frames, clean = run
    preview = engine.preview(bin)
    raw, truth = preview.shrink(frames[350]), preview.shrink(clean[350])
    assert np.mean((preview.denoise(raw) - truth) ** 2) < 0.1 * np.mean((raw - truth) ** 2)
    trace = [preview.project(frame) for frame in frames]
    np.testing.assert_allclose(trace[:320], preview.time_courses[:, 0], atol=0.05 * np.ptp(trace))
    assert np.corrcoef(trace, clean.mean(axis=(1, 2)))[0, 1] > 0.99


def test_a_preview_shows_a_first_ever_event(run):
    engine, frames, _ = run
    preview, frame = engine.preview(1), frames[340].copy()
    frame[40:52, 60:76] += np.uint16(4 * preview.noise.mean())
    shown = preview.denoise(preview.shrink(frame)) - preview.denoise(preview.shrink(frames[340]))
    assert shown[40:52, 60:76].mean() == pytest.approx(4 * preview.noise.mean(), rel=0.2)


def test_a_checkpoint_is_nearly_as_good_as_the_end(run):
    engine, _, clean = run
    quick, final = (
        np.mean((Movie([part])[:] - clean[:320]) ** 2) for part in (engine.checkpoint(), engine.peek())
    )
    assert final < quick < 2.5 * final


@pytest.mark.parametrize(("overlap", "unit"), [(0, 8), (0, 16), (8, 8), (8, 16)])
@pytest.mark.parametrize("side", [16, 50, 64, 200])
def test_windows_cover_what_they_keep(side, overlap, unit):
    for length in [*range(1, 300), 540, 2160, 8191]:
        cuts = cut(length, side, overlap, unit)
        assert cuts.edges[0] == 0 and cuts.edges[-1] == length and (np.diff(cuts.bin_edges) > 0).all()
        assert (cuts.windows[:, 0] <= cuts.bin_edges[:-1]).all() and (
            cuts.edges[1:] <= cuts.windows[:, 1]
        ).all()
        # The kernels read whole vectors of 16, which must stay within a frame padded to 16.
        read = cuts.windows[:, 0] + -(-np.ptp(cuts.windows, axis=1) // unit) * unit
        assert read.max() <= -(-length // 16) * 16
