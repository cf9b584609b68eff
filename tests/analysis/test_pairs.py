import numpy as np
import pytest

from benchmarks.analysis_accuracy import explained, recorded
from simulators import Simulation
from simulators.rhythm import TICK_S, Rhythm, Train, Transient
from streamer.analysis import prediction as prediction_module
from streamer.analysis.completion import shared_basis, transfer_matrices
from streamer.analysis.synchronise import align_traces, synchronise
from streamer.svd.movie import Movie
from tests.analysis.conftest import PAIR


def trace(fps, start_s, seconds=10, interval_cv=0.05, seed=0):
    times_s = np.arange(seconds * fps) / fps
    beats = Train(Rhythm(1.0, 0.3, interval_cv, seed=seed), Transient(0.04, 0.1, 0.15))(0, 300_000)
    noise = np.random.default_rng(fps).normal(0, 0.02, len(times_s))
    return beats[np.rint((start_s + times_s) / TICK_S).astype(int)] + noise, times_s


@pytest.mark.parametrize("rates", [(100, 100), (100, 30), (25, 1000)])
@pytest.mark.parametrize("lag_s", [0.0, 0.0137, -2.345])
def test_a_lag_is_found_to_a_fraction_of_a_frame(rates, lag_s):
    found = align_traces(*trace(rates[0], 5), *trace(rates[1], 5 - lag_s))
    assert found.lag_s == pytest.approx(lag_s, abs=0.1 / min(rates))
    assert not found.rival_lags_s


def test_sign_drift_and_a_gap_do_not_matter():
    values, times_s = trace(50, 4.2)
    kept = np.r_[:200, 290:500]
    found = align_traces(*trace(100, 5), (3 * times_s - values)[kept], times_s[kept])
    assert found.lag_s == pytest.approx(0.8, abs=0.002)
    assert found.correlation < -0.95


def test_a_regular_rhythm_gives_the_smallest_lag_and_names_the_others():
    pair = *trace(100, 5, interval_cv=0), *trace(50, 2.7, interval_cv=0)
    found = align_traces(*pair)
    assert found.lag_s == pytest.approx(0.3, abs=0.002)
    np.testing.assert_allclose(found.rival_lags_s[:2], [-0.7, 1.3], atol=0.002)
    assert not align_traces(*pair, max_lag_s=0.5).rival_lags_s


def test_recordings_at_unequal_rates_are_aligned(rec):
    with recorded(Simulation("moving", **PAIR | {"fps": 33}), 200, first=40) as later:
        assert synchronise(rec("calcium"), later).lag_s == pytest.approx(-40 / 33, abs=0.25 / 50)


def test_noise_matches_nothing(rec):
    with pytest.raises(ValueError, match="do not match"):
        synchronise(rec("calcium"), rec("quiet"))
    with pytest.raises(ValueError, match="do not match"):
        align_traces(*trace(100, 0), np.random.default_rng(0).normal(size=500), np.arange(500) / 50)


def test_the_fit_is_exact_where_the_transpose_of_half_a_basis_is_not():
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(100, 3))
    hidden -= hidden.mean(axis=0)
    a, b = hidden @ rng.normal(size=(3, 5)), hidden @ rng.normal(size=(3, 7))
    np.testing.assert_allclose(a @ transfer_matrices(a, b, [3])[0], b, atol=1e-9)
    basis = np.linalg.svd(np.hstack([a, b]))[2][:3]
    assert explained(a @ basis[:, :5].T @ basis[:, 5:], b) < 0.8


def test_bright_field_is_predicted_from_fluorescence_and_survives_storing(rec, lamp, monkeypatch):
    basis = shared_basis(rec("calcium"), rec("brightfield"), lag_s=0)
    prediction = basis.predict(rec("long"))
    assert explained(prediction[:], lamp.clean_movie(range(1000, 1600))) > 0.9
    assert basis.held_out_frames == 100
    assert 0.9 < basis.held_out_explained < 1
    monkeypatch.setattr(prediction_module, "_SEGMENT_FRAMES", 250)
    stored = Movie(list(prediction.segments(50)))
    assert explained(stored[:], prediction[:]) > 0.999
    np.testing.assert_allclose(stored.coarse()[0].mean(), prediction[:].mean(), rtol=1e-4)


def test_contraction_is_predicted_from_the_calcium_before_it_when_the_dye_shows_no_motion(rec, lamp):
    dye = Simulation("wave", **PAIR, crossing_s=0)  # one component, which cannot tell rise from fall
    with recorded(dye, 400) as given, recorded(dye, 400, first=1000) as long:
        basis = shared_basis(given, rec("brightfield"), lag_s=0)
        assert explained(basis.predict(long)[:], lamp.clean_movie(range(1000, 1400))) > 0.85
    assert len(basis.delays_s) > 1


def test_the_two_kinds_may_differ_in_size_and_rate(rec):
    lamp = Simulation("brightfield", photons=1000, **PAIR | {"size": (70, 40), "fps": 30})
    with recorded(lamp, 200, first=15) as wanted:
        prediction = shared_basis(rec("calcium"), wanted, lag_s=-0.5).predict(rec("long"))
    assert explained(prediction[:], lamp.clean_movie(np.arange(1000, 1600) * 30 / 50)) > 0.9


def test_a_pair_with_different_beats_is_refused(rec):
    other = Simulation("brightfield", photons=1000, **PAIR | {"seed": 1, "period_s": 0.7})
    with recorded(other, 400) as unrelated, pytest.raises(ValueError, match="not related"):
        shared_basis(rec("calcium"), unrelated, lag_s=0)
    with pytest.raises(ValueError, match="0 frames in common"):
        shared_basis(rec("calcium"), rec("brightfield"), lag_s=100)


def test_a_long_recording_of_something_else_is_refused(rec):
    basis = shared_basis(rec("calcium"), rec("brightfield"))
    with recorded(Simulation("moving", **PAIR, seed=1), 200) as elsewhere:
        for wrong in (elsewhere, rec("brightfield"), rec("quiet")):
            with pytest.raises(ValueError, match="does not show the field"):
                basis.predict(wrong)
    with pytest.raises(ValueError, match=r"192x144 but .* 64x48"):
        basis.predict(rec("culture"))
