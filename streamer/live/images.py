"""The image modes, from frames that are already binned to the screen. For live and saved movies alike."""

import math

import numpy as np

from streamer.live.state import Mode, Picture

MAX_PIXELS = 1_500_000  # in a picture, however far the viewer zooms in
OVERLAY_LAG_S = 0.02  # the overlay compares frames about this far apart
CONTRAST_MEMORY = 300  # pictures over which the contrast narrows: longer than a slow beat


def screen_bin(shape: tuple[int, int], size: tuple[float, float]) -> int:
    """Return the power of two that bins frames of `shape` (H, W) nearest to `size` (width, height)."""
    height, width = shape
    shrink = min(width / max(size[0], 64), height / max(size[1], 64))
    least = math.ceil(math.log2(height * width / MAX_PIXELS) / 2)
    return 2 ** min(max(round(math.log2(shrink)), least, 0), 3)


def binned(pixels: np.ndarray, bin: int) -> np.ndarray:
    """Return a raw frame (H, W) averaged over squares of `bin` pixels, as float32."""
    values = pixels
    for axis, side in enumerate(pixels.shape):
        starts = np.arange(0, side, bin)
        sizes = np.expand_dims(np.diff(starts, append=side), 1 - axis).astype(np.float32)
        values = np.add.reduceat(values, starts, axis, np.float32) / sizes
    return values


def clipped(pixels: np.ndarray, saturation: float | None, bin: int) -> np.ndarray:
    """Return which bins of a raw frame (H, W) hold a saturated pixel."""
    mask = np.zeros([-(-side // bin) for side in pixels.shape], np.float32)
    if saturation is not None:
        rows, columns = np.divmod(np.flatnonzero(pixels >= saturation), pixels.shape[1])
        mask[rows // bin, columns // bin] = 1
    return mask


class Contrast:
    """Limits that widen at once and narrow slowly, so that a beat does not pump the picture."""

    def __init__(self) -> None:
        self._limits: tuple[float, float] | None = None

    def limits(self, values: np.ndarray, *, signed: bool = False) -> tuple[float, float]:
        """Return the values to show as darkest and brightest, having seen the image `values`."""
        step = math.isqrt(values.size // 4096) + 1
        sample = np.sort(values[::step, ::step], axis=None)
        sample = sample[np.isfinite(sample)]
        if sample.size:
            spare = sample.size // 500  # hot and dead pixels
            low, high = float(sample[spare]), float(sample[-1 - spare])
            if signed:
                high = max(-low, high)
                low = -high
            old_low, old_high = self._limits or (low, high)
            self._limits = (
                min(low, old_low + (low - old_low) / CONTRAST_MEMORY),
                max(high, old_high + (high - old_high) / CONTRAST_MEMORY),
            )
        low, high = self._limits or (0.0, 0.0)
        return (low, high) if high > low else (low - 0.5, low + 0.5)


class Painter:
    """Makes pictures of one field of view, and keeps their contrast steady."""

    def __init__(self, *, dark_offset: float | None = None) -> None:
        self._dark_offset = dark_offset
        self._contrasts: dict[tuple[str, int], Contrast] = {}

    def counts(self, mode: Mode, values: np.ndarray, bin: int) -> Picture:
        """Return a raw or a denoised frame (h, w) as it is."""
        return self._picture(mode, values, bin, "counts")

    def dff(self, denoised: np.ndarray, baseline: np.ndarray, bin: int, *, note: str = "") -> Picture:
        """Return ΔF/F in percent of `baseline` less the dark offset, and NaN where there is no light."""
        light = baseline - np.float32(self._dark_offset or 0)
        dim = max(0.1 * float(np.quantile(light[::4, ::4], 0.98)), 0.0)  # its noise would set the contrast
        values = 100 * (denoised - baseline) / np.where(light > dim, light, np.float32(np.nan))
        if self._dark_offset is None:
            note = f"{note} The dark offset is unknown, so the true ΔF/F is larger.".strip()
        return self._picture("dff", values, bin, "%", note=note)

    def residual(self, raw: np.ndarray, denoised: np.ndarray, bin: int) -> Picture:
        """Return what denoising left out, which should look like noise."""
        return self._picture("residual", raw - denoised, bin, "counts", signed=True)

    def saturated(self, mask: np.ndarray, raw: np.ndarray, bin: int, *, note: str = "") -> Picture:
        """Return `mask`, from `clipped`, over the raw frame."""
        grey = self._grey(raw, bin)
        return Picture(mode="saturated", values=mask, bin=bin, low=0, high=1, unit="", base=grey, note=note)

    def overlay(self, denoised: np.ndarray, earlier: np.ndarray, lag_s: float, bin: int) -> Picture:
        """Return the rate of change over the frame: rising against falling signal (Woodhams 2017)."""
        rate = (denoised - earlier) / np.float32(lag_s or 1)
        return self._picture("overlay", rate, bin, "counts/s", signed=True, base=self._grey(denoised, bin))

    def _limits(self, name: str, values: np.ndarray, bin: int, signed: bool) -> tuple[float, float]:
        return self._contrasts.setdefault((name, bin), Contrast()).limits(values, signed=signed)

    def _grey(self, values: np.ndarray, bin: int) -> np.ndarray:
        low, high = self._limits("grey", values, bin, False)
        return np.clip((values - low) * (255 / (high - low)), 0, 255).astype(np.uint8)

    def _picture(
        self,
        mode: Mode,
        values: np.ndarray,
        bin: int,
        unit: str,
        *,
        signed: bool = False,
        base: np.ndarray | None = None,
        note: str = "",
    ) -> Picture:
        low, high = self._limits(mode, values, bin, signed)
        values = np.asarray(values, np.float32)
        return Picture(mode=mode, values=values, bin=bin, low=low, high=high, unit=unit, base=base, note=note)
