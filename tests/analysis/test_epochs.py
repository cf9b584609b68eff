import numpy as np
import pytest
from scipy import ndimage

from benchmarks.analysis_accuracy import SMOOTHING_PX, correlation, recorded
from simulators.retina import retina
from streamer.analysis.epochs import epochs
from streamer.analysis.trials import cut_trials, periodic_onsets
from streamer.svd.incremental import IncrementalSVD

TIMES_S = np.arange(400) / 2
ONSETS_S = 2 + 10.0 * np.arange(20)
STIMULUS = ((TIMES_S - 2) % 10 < 3)[:, None, None]


def movie_with(change, fps=2, frames=400, shape=(48, 64)):
    noise = np.random.default_rng(1).normal(0, 100, (frames, *shape))
    return IncrementalSVD(fps=fps).partial_fit((1e4 * (1 + change) + noise).astype(np.float32)).movie_


def test_a_spot_of_a_thousandth_is_mapped_under_artefacts_ten_times_as_deep(rec, eye):
    result = epochs(rec("retina"), eye.onsets_s, pairs=True)
    assert result.responds
    assert correlation(result.response_map, ndimage.gaussian_filter(eye.response, SMOOTHING_PX)) > 0.7
    assert -0.0012 < result.response.min() < -0.0003
    assert 0 < result.trials.offsets_s[result.response.argmin()] < 4
    assert result.average.shape == (10, 9, 12)
    assert [component.p_value <= 0.05 for component in result.components[:2]] == [True, False]
    assert sum(component.sinusoidal for component in result.components) >= 2


def test_a_strong_bar_is_a_component_of_its_own_and_keeps_its_size():
    eye = retina("bar", 0.005, seed=5)
    with recorded(eye.simulation, eye.frames) as recording:
        result = epochs(recording, eye.onsets_s)
    assert not result.components[0].remainder
    assert result.components[0].following > 0.8
    assert result.response_map.mean() == pytest.approx(eye.response.mean(), rel=0.25)


@pytest.mark.parametrize(
    "change",
    [
        0 * TIMES_S,
        np.exp(-TIMES_S / 150) - 1,  # bleaching
        0.01 * np.sin(2 * np.pi * 0.3 * TIMES_S),  # breathing that keeps step: three breaths a trial
    ],
)
def test_no_response_is_claimed_without_a_stimulus(change):
    result = epochs(movie_with(change[:, None, None]), ONSETS_S, fps=2)
    assert not result.responds
    assert np.isnan(result.response_map).all()


@pytest.mark.parametrize("shape", [(48, 64), (5, 7)])
def test_a_response_of_the_whole_field_survives_bleaching(shape):
    movie = movie_with(0.003 * STIMULUS - TIMES_S[:, None, None] / 4000, shape=shape)
    result = epochs(movie, ONSETS_S, fps=2)
    assert result.response_map.shape == shape
    np.testing.assert_allclose(result.response_map, 0.003, rtol=0.4)


def test_a_lamp_that_wanders_in_step_by_chance_stays_out_of_the_map():
    lamp = 0.01 * np.random.default_rng(3).normal(size=(400, 1, 1)) + 0.001 * STIMULUS
    bar = np.zeros((48, 64))
    bar[16:32] = -0.003
    result = epochs(movie_with(lamp + bar * STIMULUS), ONSETS_S, fps=2)
    np.testing.assert_allclose(result.response_map[[4, 24, 44]].mean(axis=1), [0, -0.003, 0], atol=5e-4)


def test_a_sinusoid_at_the_stimulus_rate_counts_but_with_a_caution():
    result = epochs(movie_with(0.01 * np.sin(0.2 * np.pi * TIMES_S)[:, None, None]), ONSETS_S, fps=2)
    assert result.responds
    assert "sinusoid" in result.caution


def test_uneven_onsets_at_a_rate_whose_coarse_averages_span_frames():
    onsets_s = np.cumsum(np.random.default_rng(0).uniform(0.8, 1.2, 14))
    since_s = np.arange(1600)[:, None] / 100 - onsets_s
    change = np.zeros((1600, 32, 32))
    change[((since_s > 0.2) & (since_s < 0.4)).any(axis=1), :16, 16:] = 0.02
    movie = movie_with(change, fps=100, frames=1600, shape=(32, 32))
    result = epochs(movie, onsets_s, fps=100)
    during = (result.trials.offsets_s > 0.23) & (result.trials.offsets_s < 0.33)
    np.testing.assert_allclose(result.average[during].mean(axis=0), [[0, 0.02], [0, 0]], atol=0.001)
    sharp = result.trials.denoised_average(movie)[during].mean(axis=0)
    np.testing.assert_allclose(sharp, 1e4 * change.max(axis=0), atol=40)


def test_pairs_and_baseline_are_barrigas():
    values = np.random.default_rng(0).normal(size=(400, 3))
    trials = cut_trials(TIMES_S, np.arange(401), ONSETS_S - 1, before_s=1, pairs=True)
    paired = values.reshape(20, 10, 2, 3).mean(axis=2)
    np.testing.assert_allclose(trials.cut(values), paired - paired[:, :1])


def test_trials_with_a_gap_or_past_an_end_are_left_out_and_listed():
    times_s = np.delete(TIMES_S, [50, 51])
    trials = cut_trials(times_s, np.arange(399), [-8, *ONSETS_S, 202])
    assert trials.left_out_s.tolist() == [-8, 22, 202]
    np.testing.assert_allclose(times_s[trials.samples[..., 0]], trials.onsets_s[:, None] + trials.offsets_s)


@pytest.mark.parametrize(
    ("onsets_s", "options", "message"),
    [
        (ONSETS_S[:5], {}, "5 whole trials .* needs 6"),
        (ONSETS_S * 1000, {}, "onsets are in seconds"),
        (ONSETS_S + 500, {}, "0 whole trials"),
        ([2], {}, "1 different onsets"),
        ([2, np.nan], {}, "finite"),
        (ONSETS_S, {"after_s": 30}, "overlap"),
        (ONSETS_S, {"before_s": 0}, "needs 0.5 s of each"),
        (ONSETS_S, {"alpha": 0}, "significance level"),
    ],
)
def test_unusable_onsets_are_explained(rec, onsets_s, options, message):
    with pytest.raises(ValueError, match=message):
        epochs(rec("retina"), onsets_s, **options)


@pytest.mark.parametrize("period_s", [0, -1, np.nan, 1e-9])
def test_an_impossible_period_is_refused(period_s):
    with pytest.raises(ValueError, match="period"):
        periodic_onsets(period_s, 0, 200)
