"""The part of a mean beat's error that all beats of a segment share, because they share its images.

An image fitted to a time course of energy E has noise σ²/E in each of its cosines. Shrinkage by the
Wiener gain g leaves g² of that as noise and adds g(1 − g) of it as blur. Noise is new in each
segment; blur is the same in all, so it does not average out.

What the engine left out cannot be read from what it kept, so that part is empirical. The constants
were fitted to simulated runs, and `benchmarks/cardiac_enough.py` tests them on other seeds.
"""

import numpy as np

from streamer.cardiac.probes import Tile

_POOL = 4  # cosines are judged in squares of this side
_WIENER, _UNSEEN = 0.84, 1.0  # weight of the model, and what the filter removed unseen, in images
_NEAR_CUT, _DROPPED = 0.01, 0.0037  # variances of a component, as shares of the noise's
_MARGIN = 1.7  # on the variance, for the scatter about the fit


def basis_error(tile: Tile, places: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean beat's noise and blur, each (n,), as variances in units of a pixel's own noise.

    `places` (m, P) are the frames of the beats. The results are those of a segment that had ended
    after each of `lengths` (n,) frames, since shorter data give noisier images and shrink them more.
    """
    frames, variance = len(tile.courses), max(tile.noise**2, 1e-12)
    energy = np.maximum(np.square(tile.courses).sum(0), 1e-30)
    beats = tile.courses[np.clip(np.rint(places).astype(int), 0, frames - 1)]
    # Odd and even beats apart, so that a component of alternans counts.
    used = np.mean([np.square(half.mean(0)).mean(0) for half in (beats[::2], beats[1::2]) if len(half)], 0)

    down, across = (np.arange(0, length, _POOL) for length in tile.spectra.shape[1:])
    sums, counts = (
        np.add.reduceat(np.add.reduceat(a, down, -2), across, -1)
        for a in (np.square(tile.spectra), np.ones_like(tile.spectra[0]))
    )
    kept = (sums / counts).reshape(len(sums), -1) * (energy / variance)[:, None]
    snr = (kept + np.sqrt(kept * (kept + 4))) / 2  # undoes kept = snr² / (1 + snr)

    knots = np.geomspace(lengths.min(), lengths.max(), min(len(lengths), 4))
    scaled = snr * (knots / frames).astype("f4")[:, None, None]
    gain, weights = scaled / (1 + scaled), counts.ravel() / counts.sum()
    noise, blur = (
        np.interp(np.log(lengths), np.log(knots), part @ weights @ (used / energy)) * frames / lengths
        for part in (gain * gain, gain * (1 - gain))
    )
    # Faint, quick components come in series, as from a sharp wavefront, and those past the cut are lost.
    faint = used[1:] / (variance * tile.spectra[0].size * _NEAR_CUT)
    quick = np.square(np.diff(tile.courses[:, 1:], axis=0)).sum(0) / energy[1:]
    dropped = _DROPPED * np.sum(faint / (1 + faint) ** 2 * quick**0.84) ** 1.5
    dropped = np.minimum(dropped, _WIENER * (noise + blur))  # a long series has been followed to its end
    return _MARGIN * (_WIENER * noise + _UNSEEN / lengths), _MARGIN * (_WIENER * blur + dropped)
