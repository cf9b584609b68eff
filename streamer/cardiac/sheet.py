"""Turns a mean beat into maps, each with the reason for what it lacks."""

from dataclasses import dataclass, replace

import numpy as np

from streamer.cardiac.mean_beat import Alignment, Survey, bin_for, binned, enlarged
from streamer.cardiac.motion import motion_share
from streamer.cardiac.phase import dominant_frequency, phase
from streamer.cardiac.results import Map, Maps, Status
from streamer.cardiac.settings import Settings
from streamer.cardiac.timeline import Timeline, cubic_taps, median
from streamer.cardiac.transients import blur_for, measure_transients
from streamer.cardiac.velocity import activation_map, blurred, conduction
from streamer.svd.movie import Movie

NO_OFFSET = "the dark offset is unknown"
_CHUNK = 16384  # pixels measured at a time
_TITLES = {
    "activation_ms": ("Activation", "ms"),
    "cv": ("Conduction velocity", ""),
    "catd80_ms": ("CaTD80", "ms"),
    "catd50_ms": ("CaTD50", "ms"),
    "rise_ms": ("Rise time, 10 to 90%", "ms"),
    "tau_ms": ("Decay τ", "ms"),
    "amplitude": ("Amplitude", "counts"),
    "dff": ("ΔF/F0", ""),
    "snr": ("Amplitude over one raw pixel's noise", ""),
    "alternans": ("Alternans, positive where odd beats are larger", ""),
    "dominant_frequency_hz": ("Dominant frequency", "Hz"),
    "phase_rad": ("Phase", "rad"),
    "out_of_step": ("Out of step", ""),
    "motion": ("Mostly motion", ""),
}
_STYLES = {"alternans": "diverging", "phase_rad": "cyclic", "out_of_step": "flag", "motion": "flag"}


@dataclass(frozen=True)
class Transient:
    """The median over the tissue of the mean beat, each pixel aligned on its own upstroke."""

    beats: int  # in the mean
    offsets_ms: np.ndarray  # (P,) from activation
    halves: np.ndarray  # (1 or 2, P) counts above the diastolic level: odd beats, even beats


class Sheet:
    """Gathers maps over the (h, w) `tissue`."""

    def __init__(self, tissue: np.ndarray, settings: Settings) -> None:
        self.tissue, self.settings = tissue, settings
        self.transient: Transient | None = None
        self._maps: dict[str, tuple[np.ndarray, str]] = {}
        self._result = Maps()

    def put(self, key: str, values: np.ndarray | float, note: str = "", *, empty: str = "") -> None:
        values = np.where(self.tissue, values, np.nan).astype(np.float32)
        self._maps[key] = (
            values,
            note if np.isfinite(values).any() else f"Not resolved: {empty or 'too noisy'}.",
        )

    def finish(self, side: int, missing: str) -> Maps:
        maps = {}
        for key, (title, unit) in _TITLES.items():
            if key not in self._maps:
                self.put(key, np.nan, empty=missing)
            values, note = self._maps[key]
            if key == "cv":
                key, unit = ("cv_cm_s", "cm/s") if self.settings.pixel_size_um else ("cv_px_s", "pixels/s")
            style = _STYLES.get(key, "sequential")
            maps[key] = Map(title=title, unit=unit, values=values, style=style, note=note.strip())  # type: ignore[arg-type]
        return replace(self._result, maps=maps, bin=side)

    def measure(
        self,
        found: Survey,
        aligned: Alignment,
        usable: np.ndarray,
        noise: np.ndarray,
        status: Status,
        remark: str,
    ) -> None:
        mean, window = found.halves.mean(0), aligned.window
        rest, middle = mean[round(window[0, 1])], round(window[0, 1:3].mean())
        later = np.minimum(middle + np.linspace(0.15, 0.6, 5) * window[0, 4], len(mean) - 1).astype(int)
        moving = status.contraction | (motion_share(rest, mean[later]) > 0.5)
        self.put("motion", moving)
        sign = np.full(rest.shape, status.polarity, np.float32)
        if status.contraction:
            sign = np.sign(mean.max(0) + mean.min(0) - 2 * rest)
        else:
            usable = usable & ~moving
        lacking = "saturated, moving or out of step"
        if not usable.any():
            for key in _TITLES.keys() - self._maps.keys():
                self.put(key, np.nan, empty=f"all the tissue is {lacking}")
            return

        pixels, sign = np.flatnonzero(usable), sign.ravel()
        few = pixels[:: 1 + len(pixels) // 512]
        flat, *halves = (beat.reshape(len(mean), -1) for beat in (mean, *found.halves))
        blur = blur_for(flat[:, few] * sign[few], window, window[0, 4] / 25)

        def measured(beat: np.ndarray) -> dict[str, np.ndarray]:
            images: dict[str, np.ndarray] = {}
            for part in np.array_split(pixels, 1 + len(pixels) // _CHUNK):
                for name, values in measure_transients(beat[:, part] * sign[part], window, blur=blur).items():
                    images.setdefault(name, np.full(usable.shape, np.nan, "f4")).flat[part] = values[0]
            return images

        own, ms = measured(flat), 1000 * aligned.timeline.step_s * aligned.step
        if (left_out := 1 - len(pixels) / self.tissue.sum()) >= 0.005:
            remark += f" {left_out:.0%} of the tissue is left out as {lacking}."
        if status.contraction:
            remark += " The signal is motion, so a single pixel's times depend on the texture that passes it."
        self._result = replace(self._result, note=remark.strip())
        for key, name in (
            ("catd80", "duration80"),
            ("catd50", "duration50"),
            ("rise", "rise"),
            ("tau", "tau"),
        ):
            why = "the decay is not exponential" if key == "tau" else "the transient is cut off"
            self.put(f"{key}_ms", ms * own[name], empty=why)
        amplitude = own["amplitude"]
        self.put("amplitude", amplitude, empty="the transient is cut off")
        self.put("snr", amplitude / np.where(noise > 0, noise, np.nan), empty="there is no noise")
        if self.settings.dark_offset is None or status.contraction:
            self.put("dff", np.nan, empty="the signal is motion" if status.contraction else NO_OFFSET)
        else:
            resting = status.polarity * own["baseline"] - self.settings.dark_offset
            self.put("dff", amplitude / np.where(resting > 0, resting, np.nan), empty="F0 is not above 0")
        if len(halves) == 2:
            odd, even = (measured(half)["amplitude"] for half in halves)
            self.put("alternans", (odd - even) / np.maximum(odd, even))
        else:
            self.put("alternans", np.nan, empty="it takes both odd and even beats")

        few = few[np.isfinite(amplitude.flat[few])]
        if len(few):
            offsets = np.arange(-round(0.12 * window[0, 4]) - 1, 0.85 * window[0, 4])
            places, rest, height = own["steepest"].flat[few], own["baseline"].flat[few], amplitude.flat[few]
            taps = cubic_taps(places + offsets[:, None], len(mean))
            curves = [sign[few] * sum(half[i, few] * weight for i, weight in taps) - rest for half in halves]
            shapes = np.median(np.array(curves) / height, axis=2)
            self.transient = Transient(
                len(aligned.activation), ms * offsets, shapes * median(amplitude.ravel())
            )
        # The error of a line fitted to each beat's upstroke.
        samples = len(aligned.activation) * aligned.step * found.bin**2 * np.maximum(own["rise"], 1)
        timing_ms = float(median((ms * noise / own["slope"] / np.sqrt(samples)).ravel()))
        activation_ms = ms * activation_map(
            own["steepest"], own["half_rise"], float(median(own["rise"].ravel()))
        )
        self._add_wave(activation_ms, timing_ms, 1000 * aligned.timeline.step_s, found.bin, status)

    def _add_wave(
        self,
        activation_ms: np.ndarray,
        timing_ms: float,
        frame_ms: float,
        side: int,
        status: Status,
    ) -> None:
        line_time_s, known = self.settings.line_time_s, np.isfinite(activation_ms)
        rows = (np.arange(len(known))[:, None] + 0.5) * side
        activation_ms = activation_ms + 1000 * (line_time_s or 0) * rows
        smooth = blurred(activation_ms, max(1, max(known.shape) / 25))[known]
        spread_ms = np.ptp(np.quantile(smooth, [0.05, 0.95])) if known.any() else 0
        if not spread_ms > max(timing_ms, 0.15 * frame_ms):
            for key in ("activation_ms", "cv"):
                self.put(key, np.nan, empty="the wave crosses the field within the timing noise of a frame")
            return
        remark = "Not corrected for a rolling shutter, whose line time is unknown." * (line_time_s is None)
        self.put("activation_ms", activation_ms - np.nanquantile(activation_ms, 0.002), remark)
        if status.contraction:
            self.put("cv", np.nan, empty="the signal is motion, which does not show the wave")
            return
        velocity, radius = conduction(activation_ms / 1000, max(timing_ms, 0.01 * frame_ms) / 1000)
        pixel_size_um = self.settings.pixel_size_um
        velocity *= side * (pixel_size_um * 1e-4 if pixel_size_um else 1)
        # Where few fits succeed they are the slow ones, and their median would mislead.
        if np.isfinite(velocity[0]).sum() < 0.4 * known.sum():
            velocity[:] = np.nan
        remark = f"Planes fitted over {(2 * radius + 1) * side} pixels square. {remark}"
        self.put("cv", np.hypot(*velocity), remark, empty="the wave's gradient is lost in the timing noise")
        self._result = replace(self._result, velocity=velocity.astype(np.float32))

    def add_phase(
        self,
        movie: Movie,
        times_s: np.ndarray,
        frames: slice,
        cycle_s: float,
        side: int,
        status: Status,
        most: int,
    ) -> None:
        start, stop, _ = frames.indices(len(movie))
        length = min(stop - start, 8192, int(np.fmax(1024, 8 * cycle_s * self.settings.fps)))
        if length < 16 or not self.tissue.any():
            return
        frames = slice((start + stop - length) // 2, (start + stop + length) // 2)
        timeline = Timeline.of(times_s[frames], self.settings.fps)
        coarse = max(side, bin_for(movie.shape, most / length))
        series = timeline.even(movie.binned(coarse, frames))
        tissue = binned(self.tissue.astype("f4"), coarse // side) > 0.5

        def spread(image: np.ndarray) -> np.ndarray:
            return enlarged(image, coarse // side, self.tissue.shape)

        hertz = dominant_frequency(series, timeline.step_s)
        during = f"From {timeline.times_s[0]:.1f} to {timeline.times_s[-1]:.1f} s."
        self.put("dominant_frequency_hz", spread(hertz), during, empty="the recording is too short")
        cycle = 1 / (median(hertz[tissue]) * timeline.step_s)
        if status.contraction or not 2 * cycle < len(series):
            why = "the signal is motion" if status.contraction else "the recording is too short"
            self.put("phase_rad", np.nan, empty=why)
            return
        angle, found = phase((status.polarity or 1) * series, float(cycle), tissue)
        points = tuple((x * coarse, y * coarse, sense) for x, y, sense in found)
        when = f"At {timeline.times_s[len(series) // 2]:.2f} s; 0 is the peak. Singularities: {len(points)}."
        self.put("phase_rad", spread(angle), when)
        self._result = replace(self._result, singularities=points)
