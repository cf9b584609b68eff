import numpy as np

from eigenbeat import IncrementalSVD


def denoised(frames, **options):
    return IncrementalSVD(**options).partial_fit(frames).movie_


def low_rank(frames, shape, rank, *, seed=0, decay=1.0, offset=0.0):
    rng = np.random.default_rng(seed)
    courses = rng.standard_normal((frames, rank)) * decay ** np.arange(rank)
    return (offset + courses @ rng.standard_normal((rank, shape[0] * shape[1]))).reshape(frames, *shape)


def exact_svd(movie):
    """Return NumPy's courses, singular values and flat images of the centred movie."""
    flat = np.asarray(movie, float).reshape(len(movie), -1)
    return np.linalg.svd(flat - flat.mean(axis=0), full_matrices=False)
