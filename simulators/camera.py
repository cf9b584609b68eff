"""An sCMOS camera: shot noise, each pixel's own gain and read noise, hot pixels, row noise, clipping."""

import math
from dataclasses import dataclass

import numpy as np
from numba import njit

f32, u32, u64 = np.float32, np.uint32, np.uint64
_FEW_PHOTONS = 4.0  # below this the normal expansion of the Poisson law is too coarse


@dataclass(frozen=True, kw_only=True)
class Camera:
    """Noise is in electrons, and one photon makes one electron."""

    bits: int = 16
    gain: float | None = None  # counts an electron; by default 2, or less if the light would clip
    dark_offset: float | None = None  # counts; by default 100, or less below 12 bits
    read_noise: float = 1.4  # the median pixel's
    read_noise_spread: float = 0.25  # sd of its logarithm
    gain_spread: float = 0.01
    row_noise: float = 0.15
    hot_share: float = 1e-4
    hot_electrons: float = 300.0
    line_time_s: float = 0.0  # each row's delay on the one above; negative if read upwards

    def __post_init__(self) -> None:
        if not 8 <= self.bits <= 16:
            raise ValueError(f"bits is {self.bits}; the simulated camera has 8 to 16")
        if not abs(self.line_time_s) <= 1e-3:
            raise ValueError(f"line_time_s is {self.line_time_s}; it must be within 0.001 s of zero")
        for name, value in vars(self).items():
            if name != "line_time_s" and value is not None and not 0 <= value < math.inf:
                raise ValueError(f"{name} is {value}; it must be zero or more")


class Sensor:
    """One chip, with its fixed patterns. Light of 1 means `photons` a pixel and frame."""

    def __init__(self, camera: Camera, shape: tuple[int, int], photons: float, seed: int) -> None:
        rng = np.random.default_rng([seed, 1])
        self.camera, self.photons = camera, photons
        self.dtype = np.dtype(np.uint8 if camera.bits == 8 else np.uint16)
        self.saturation = 2**camera.bits - 1
        usual_offset = min(100, (self.saturation + 1) // 32)
        self.dark_offset = usual_offset if camera.dark_offset is None else camera.dark_offset
        usual_gain = min(2.0, self.saturation / (6 * photons + 30))
        self.gain = usual_gain if camera.gain is None else camera.gain
        self._gains = f32(self.gain) * (1 + f32(camera.gain_spread) * rng.standard_normal(shape, f32))
        spread = f32(camera.read_noise_spread) * rng.standard_normal(shape, f32)
        self._read_counts = f32(self.gain * camera.read_noise) * np.exp(spread)
        self.hot = rng.random(shape, f32) < camera.hot_share
        rows, self._hot_cols = (np.ascontiguousarray(axis) for axis in np.nonzero(self.hot))
        self._hot_starts = np.searchsorted(rows, np.arange(shape[0] + 1))
        self._hot_electrons = (camera.hot_electrons * rng.uniform(0.3, 1.7, len(rows))).astype(f32)

    def expected(self, light: np.ndarray, dimming: float) -> np.ndarray:
        """Return the (H, W) float32 counts without noise."""
        electrons = np.maximum(light * f32(self.photons * dimming), 0)
        electrons[self.hot] += self._hot_electrons
        return np.minimum(electrons * self._gains + f32(self.dark_offset), self.saturation)

    def expose(self, light: np.ndarray, dimming: float, key: int) -> np.ndarray:
        """Return a new (H, W) frame. Each 64-bit `key` gives other noise."""
        pixels = np.empty(light.shape, self.dtype)
        hot = self._hot_starts, self._hot_cols, self._hot_electrons
        levels = f32(self.dark_offset), f32(self.gain * self.camera.row_noise), f32(self.saturation)
        photons = f32(self.photons * dimming)
        _expose(light, photons, hot, self._gains, self._read_counts, levels, u64(key), pixels)
        return pixels


@njit(inline="always")
def _scramble(state: np.uint64) -> np.uint64:
    """SplitMix64 (Steele, Lea and Flood)."""
    state += u64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> u64(27))) * u64(0x94D049BB133111EB)
    return state ^ (state >> u64(31))


@njit(inline="always")
def _mix(bits: np.uint32, key: np.uint32) -> np.uint32:
    """A keyed 32-bit hash. Numba's operators widen to 64 bits; these ufuncs stay narrow and fast."""
    bits = np.multiply(np.bitwise_xor(bits, np.right_shift(bits, u32(16))), u32(0x21F0AAAD))
    bits = np.add(np.bitwise_xor(bits, np.right_shift(bits, u32(15))), key)
    bits = np.multiply(bits, u32(0x735A2D97))
    return np.bitwise_xor(bits, np.right_shift(bits, u32(15)))


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _fill_normal(key: np.uint64, first: np.ndarray, second: np.ndarray) -> None:
    """Box-Muller on hashed counters, with series for log, sin and cos so that it vectorises.

    Several short loops run much faster than one, whose chain of results would stall the processor.
    """
    other = _scramble(key)
    start, step, key_a, key_b = u32(key), u32(u32(key >> u64(32)) | u32(1)), u32(other), u32(other >> u64(32))
    for x in range(len(first)):
        bits = _mix(np.add(start, np.multiply(u32(x), step)), key_a)
        first[x] = f32(np.int32(np.right_shift(bits, u32(1)))) + f32(0.5)
        second[x] = f32(np.int32(_mix(bits, key_b))) * f32(math.pi / 2**32)
    for x in range(len(first)):
        word = f32(first[x]).view(np.int32)
        mantissa = np.int32((word & 0x7FFFFF) | 0x3F800000).view(f32)
        ratio = (mantissa - f32(1)) / (mantissa + f32(1))
        r2 = ratio * ratio
        log_mantissa = f32(2) * ratio * (f32(1) + r2 * (f32(1 / 3) + r2 * (f32(1 / 5) + r2 * f32(0.1565))))
        minus_log = f32(np.int32(158 - (word >> 23))) * f32(math.log(2)) - log_mantissa
        first[x] = max(f32(2) * minus_log, f32(0))
    for x in range(len(first)):
        radius, half = np.sqrt(first[x]), second[x]
        h2 = half * half
        sine = half * (f32(1) - h2 * (f32(1 / 6) - h2 * (f32(1 / 120) - h2 * f32(1 / 5215))))
        cosine = f32(1) - h2 * (f32(1 / 2) - h2 * (f32(1 / 24) - h2 * (f32(1 / 720) - h2 * f32(1 / 41400))))
        first[x] = radius * f32(2) * sine * cosine
        second[x] = radius * (f32(1) - f32(2) * sine * sine)


@njit(cache=True, nogil=True)
def _poisson_quantile(mean: float, normal: float) -> int:
    left = 0.5 * math.erfc(-normal / math.sqrt(2))
    count, term = 0, math.exp(-mean)
    while left > term and count < 40:
        left -= term
        count += 1
        term *= mean / count
    return count


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _expose(
    light: np.ndarray,
    photons: np.float32,
    hot: tuple[np.ndarray, np.ndarray, np.ndarray],
    gains: np.ndarray,
    read_counts: np.ndarray,
    levels: tuple[np.float32, np.float32, np.float32],
    key: np.uint64,
    out: np.ndarray,
) -> None:
    height, width = light.shape
    (hot_starts, hot_cols, hot_electrons), (offset, row_counts, saturation) = hot, levels
    mean, shot, read = np.empty(width, f32), np.empty(width, f32), np.empty(width, f32)
    electrons, row_noise = np.empty(width, f32), np.empty(height, f32)
    key = _scramble(key)
    _fill_normal(key, row_noise, np.empty(height, f32))
    for y in range(height):
        _fill_normal(_scramble(key + u64(y + 1)), shot, read)
        for x in range(width):
            mean[x] = max(light[y, x] * photons, f32(0))
        for i in range(hot_starts[y], hot_starts[y + 1]):
            mean[hot_cols[i]] += hot_electrons[i]
        dim = False
        for x in range(width):  # the Poisson quantile's expansion about the normal's
            z, sd = shot[x], np.sqrt(max(mean[x], f32(_FEW_PHOTONS)))
            skew = (f32(2) + z * z) * (f32(1 / 6) - z / (f32(72) * sd))
            electrons[x] = max(np.floor(mean[x] + sd * z + skew), f32(0))
            dim |= mean[x] < _FEW_PHOTONS
        for x in range(width if dim else 0):
            if mean[x] < _FEW_PHOTONS:
                electrons[x] = _poisson_quantile(mean[x], shot[x])
        level = offset + row_counts * row_noise[y] + f32(0.5)
        for x in range(width):
            counts = level + gains[y, x] * electrons[x] + read_counts[y, x] * read[x]
            out[y, x] = np.int32(min(max(counts, f32(0)), saturation))
