from functools import cache

import numpy as np

from simulators import Simulation
from streamer.cardiac.settings import Settings
from streamer.cardiac.study import follow, study
from streamer.svd.incremental import IncrementalSVD
from streamer.svd.movie import Movie


def denoised(frames, fps=100.0, pieces=1):
    """Return the frames as a Movie with at least `pieces` segments."""
    movies = [IncrementalSVD(fps=fps).partial_fit(part).movie_ for part in np.array_split(frames, pieces)]
    return Movie([segment for movie in movies for segment in movie.segments()])


@cache
def filmed(scene, seconds=9.2, size=(64, 48), fps=100.0, **keywords):
    """Return a simulation, its denoised movie and the frames' times."""
    sim, count = Simulation(scene, size=size, fps=fps, seed=3, **keywords), int(seconds * fps)
    return sim, denoised(sim.movie(count), fps), np.arange(count) / fps


def status_of(movie, times_s, fps=100.0, markers=(), **settings):
    return follow(movie, times_s, Settings(fps=fps, **{"min_seconds": 0} | settings), markers=markers)[
        0
    ].status


def study_of(movie, times_s, fps=100.0, markers=(), beat=None, **settings):
    return study(movie, times_s, Settings(fps=fps, min_seconds=0, **settings), markers=markers, beat=beat)


def transients(times_s, beats_s, sizes=1.0, scale=1.0):
    """Return a trace whose beats rise in about 35 ms and decay with τ = 200 ms, both times `scale`."""
    age = np.maximum(times_s[:, None] - beats_s, 0) / scale
    return (sizes * (1 - np.exp(-age / 0.02)) ** 2 * np.exp(-age / 0.2)).sum(1)


def kinds(status):
    return [event.kind for event in status.events]
