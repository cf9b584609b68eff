"""Three independent tests of whether a component is signal: its size, its time course and its image."""

from dataclasses import dataclass

import numpy as np

_KS_5_PERCENT = 1.36
_STRUCTURE_Z = 4.0


@dataclass(frozen=True)
class Periodogram:
    """A normalised cumulative periodogram. 95% of white noise keeps within `limit` of the diagonal."""

    frequencies: np.ndarray  # cycles a frame, up to 0.5
    cumulative: np.ndarray  # rises to 1
    limit: float

    @property
    def distance(self) -> float:
        """The greatest distance from the diagonal."""
        count = len(self.cumulative)
        return float(np.abs(self.cumulative - np.arange(1, count + 1) / max(count, 1)).max(initial=0))

    @property
    def white(self) -> bool:
        return self.distance <= self.limit


def cumulative_periodogram(time_course: np.ndarray) -> Periodogram:
    """Test a series (T,) for whiteness (Woodhams 2017, 3.5). A one-frame flash passes for white."""
    course = np.asarray(time_course, float)
    if course.ndim != 1 or not len(course):
        raise ValueError(f"the time course has shape {course.shape}; give one value for each frame")
    return _periodogram(np.fft.rfftfreq(len(course))[1:], np.abs(np.fft.rfft(course)[1:]) ** 2)


def frame_periodogram(residual: np.ndarray) -> Periodogram:
    """The same test for a frame (H, W), by rising spatial frequency in cycles a pixel.

    A diagnostic only: a real sensor's noise is not quite white, so its residuals rarely pass.
    """
    height, width = np.shape(residual)
    down, across = np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width)
    once = (across > 0) | (down > 0)  # each pair of mirrored frequencies, and not the mean
    radii, power = np.hypot(down, across)[once], np.abs(np.fft.rfft2(residual)[once]) ** 2
    order = np.argsort(radii, kind="stable")
    return _periodogram(radii[order], power[order])


def _periodogram(frequencies: np.ndarray, power: np.ndarray) -> Periodogram:
    cumulative = np.cumsum(power if power.any() else np.ones_like(power))
    return Periodogram(frequencies, cumulative / cumulative[-1:], _KS_5_PERCENT / np.sqrt(len(power) + 1))


def image_structure(image: np.ndarray) -> float:
    """Return by how many standard deviations an image's (H, W) neighbours correlate beyond chance."""
    if np.ndim(image) != 2:
        raise ValueError(f"the image has shape {np.shape(image)}; give (height, width)")
    image = np.asarray(image, float)
    products = np.concatenate([(image[1:] * image[:-1]).ravel(), (image[:, 1:] * image[:, :-1]).ravel()])
    # Scaled by the products' own spread, so that noise may vary across the field.
    return float(products.sum() / np.sqrt(products @ products)) if products.any() else 0.0


@dataclass(frozen=True)
class Verdict:
    """The three tests of one component, and what they add up to."""

    above_edge: bool
    periodogram: Periodogram
    structure_z: float

    @property
    def signal(self) -> bool:
        """Two tests of three must agree. A flash is white and a lone cell is faint, so none has a veto."""
        return self.above_edge + (not self.periodogram.white) + (self.structure_z > _STRUCTURE_Z) >= 2

    @property
    def reason(self) -> str:
        size = "above the noise edge" if self.above_edge else "below the noise edge"
        course = "white in time" if self.periodogram.white else "patterned in time"
        image = "a structured image" if self.structure_z > _STRUCTURE_Z else "no structure in its image"
        return f"{size}, {course}, {image}"


def judge(image: np.ndarray, time_course: np.ndarray, singular_value: float, noise_edge: float) -> Verdict:
    """Run the three tests on one component."""
    return Verdict(
        bool(singular_value > noise_edge), cumulative_periodogram(time_course), image_structure(image)
    )
