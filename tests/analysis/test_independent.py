import numpy as np
import pytest
from scipy import signal

from benchmarks.analysis_accuracy import amari_index, amari_of, best_matches, mixture
from simulators import Simulation
from streamer.analysis import cells as cells_module
from streamer.analysis.cells import find_cells
from streamer.analysis.independent import ica
from streamer.analysis.spectra import power_spectra
from streamer.analysis.unmixing import unmix
from streamer.svd.incremental import IncrementalSVD

METHODS = ["jade", "fastica"]


def movie_of(frames, **options):
    return IncrementalSVD(fps=25, **options).partial_fit(frames).movie_


@pytest.fixture(scope="module")
def mixed():
    simulation, maps, trains = mixture(20)
    return movie_of(simulation.movie(1500)), maps, np.stack([train(0, 600_000)[::400] for train in trains])


@pytest.mark.parametrize("method", METHODS)
def test_flat_and_peaked_sources_are_unmixed(method):
    rng = np.random.default_rng(0)
    sources = np.vstack([rng.uniform(-1, 1, (3, 200_000)), rng.laplace(size=(3, 200_000))])
    mixing = rng.normal(size=(6, 6))
    matrix = unmix(mixing @ (sources / sources.std(axis=1, keepdims=True)) + 5, method=method)
    assert amari_index(matrix @ mixing) < 0.01 < 0.2 < amari_index(mixing)
    np.testing.assert_allclose(abs(matrix @ mixing).max(axis=1), 1, atol=0.02)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("domain", ["spatial", "temporal"])
def test_known_sources_come_back_from_a_noisy_movie(mixed, method, domain):
    movie, maps, courses = mixed
    found = ica(movie, 6, method=method, domain=domain)
    pair = (found.maps, maps) if domain == "spatial" else (found.time_courses.T, courses)
    assert amari_of(*(side.reshape(6, -1) for side in pair)) < 0.05
    assert (found.maps.max(axis=(1, 2)) == 1).all()
    leading = np.tensordot(movie.coefficients[::100, :6], movie.components[:6], 1)
    np.testing.assert_allclose(np.tensordot(found.time_courses[::100], found.maps, 1), leading, atol=0.5)


@pytest.mark.parametrize("shape", [(1, 1), (1, 2), (20, 20)])
def test_an_even_change_of_light_is_one_even_map(shape):
    light = 100 + 20 * np.sin(np.arange(200, dtype=np.float32) / 4)
    movie = movie_of(light[:, None, None] * np.ones(shape, np.float32))
    found = ica(movie, 1, fps=10)
    np.testing.assert_allclose(found.maps, 1, atol=0.01)
    np.testing.assert_allclose(found.time_courses[:, 0], light - light.mean(), atol=1)
    assert found.spectra.peak_hz[0] == pytest.approx(10 / 4 / (2 * np.pi), abs=0.05)
    assert all(cell.kind == "region" for cell in find_cells(movie))


def test_impossible_requests_are_refused(rec):
    with pytest.raises(ValueError, match="nothing to unmix"):
        ica(rec("quiet"))
    with pytest.raises(ValueError, match=r"only \d+ components were kept"):
        ica(rec("calcium"), 200)
    with pytest.raises(ValueError, match="at most 30"):
        unmix(np.ones((31, 100)))
    with pytest.raises(ValueError, match="'jade' or 'fastica'"):
        ica(rec("calcium"), method="pca")


def test_spectra_agree_with_scipy_and_tell_sinusoids_from_beats():
    times_s = np.arange(1000) / 50
    noise = np.random.default_rng(0).normal(size=1000)
    courses = np.column_stack([np.sin(20 * times_s) + noise / 10, np.exp(-5 * (times_s % 1)), noise, times_s])
    spectra = power_spectra(courses, times_s)
    expected = signal.periodogram(courses, 50, np.hanning(1002)[1:-1], axis=0)[1]
    np.testing.assert_allclose(spectra.power, expected, rtol=1e-6, atol=1e-12)
    assert spectra.sinusoidal.tolist() == [True, False, False, False]
    kept = np.r_[:400, 470:1000]
    assert power_spectra(courses[kept], times_s[kept]).peak_hz[0] == pytest.approx(20 / (2 * np.pi), abs=0.05)


@pytest.mark.parametrize("method", METHODS)
def test_out_of_step_cells_are_found_once_each(rec, culture, method):
    recording = rec("culture")
    cells = find_cells(recording, method=method)
    assert (best_matches(cells, culture, 500) > 0.95).all()
    assert sum(cell.kind == "out of step" for cell in cells) == culture.out_of_step.max() == 6
    for cell in cells[0], cells[-1]:
        mask = cell.mask(culture.shape)
        np.testing.assert_allclose(cell.trace, recording.project([mask / mask.sum()])[:, 0], rtol=1e-4)


@pytest.mark.parametrize("tile", [32, "whole"])
def test_cells_are_found_whatever_the_tiles_and_across_segments(monkeypatch, tile):
    monkeypatch.setattr(cells_module, "_STRETCH_FRAMES", 800)
    simulation = Simulation("culture", size=(150, 70), fps=25, seed=2)
    movie = movie_of(simulation.movie(1300), tile=tile)
    cells = find_cells(movie)
    assert len(list(movie.segments())) > 1
    assert (best_matches(cells, simulation, 1300) > 0.95).all()
    assert sum(cell.kind == "out of step" for cell in cells) == simulation.out_of_step.max() > 0


def test_a_cell_is_outlined_in_a_frame_large_enough_to_be_binned():
    frames = np.random.default_rng(0).normal(100, 3, (200, 45, 1101)).astype(np.float32)
    frames[:, 10:24, 1080:] += 30 * (np.arange(200) % 23 < 4)[:, None, None]
    cell = find_cells(movie_of(frames))[0]
    assert cell.kind == "out of step"
    assert cell.centre == pytest.approx((16.5, 1090), abs=1)
    assert cell.mask((45, 1101)).sum() == pytest.approx(14 * 21, rel=0.2)


def test_nothing_is_out_of_step_in_a_paced_sheet_and_nothing_is_in_noise(rec):
    cells = find_cells(movie_of(Simulation("wave", size=(192, 96), fps=25).movie(200)))
    assert "region" in {cell.kind for cell in cells} <= {"cell", "region"}
    assert find_cells(rec("quiet")) == []
