"""How well the mean beat is known, beat by beat, and whether the run may stop."""

import math
from dataclasses import dataclass, replace

import numpy as np

from streamer.cardiac.results import Gauge
from streamer.cardiac.settings import Settings
from streamer.cardiac.tissue import is_out_of_step, is_tissue

_SHARE_OF_TISSUE = 0.9
_HORIZON = 5000  # beats; a forecast that needs more is not converging


@dataclass(frozen=True)
class Evidence:
    """What n regular beats of one segment say about N sampled pixels."""

    numbers: np.ndarray  # (n,)
    start_s: np.ndarray  # (n,)
    end_s: np.ndarray  # (n,)
    amplitude: np.ndarray  # (n, N)
    changes: np.ndarray  # (n, 2, N) variance from the beat before, and from the one before of its parity
    noise: np.ndarray  # (n, N) variance from the segment's images, had it ended with this beat
    blur: np.ndarray  # (n, N)
    smaller: np.ndarray  # (N,) amplitude of the odd or the even beats, whichever is less, over the mean's
    tissue: np.ndarray  # (N,) True where the pixel follows the beat
    together: bool  # most active pixels do
    fading: float  # amplitude over that of the beat before


def compare_beats(
    beats: np.ndarray, numbers: np.ndarray, sizes: np.ndarray, noise: np.ndarray, *, trials: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, bool, float]:
    """Return the fields of `Evidence` that come from (n, P, N) aligned beats, in its order."""
    beats = beats - beats[:, : 1 + beats.shape[1] // 20].mean(1, keepdims=True)
    fading = _fading(numbers, sizes)
    changes = np.full((len(beats), 2, beats.shape[2]), np.nan)
    halves = [np.flatnonzero(numbers % 2 == parity) for parity in (0, 1)]
    for lag, chain in ((0, np.arange(len(beats))), (1, halves[0]), (1, halves[1])):
        faded = (fading ** np.diff(numbers[chain])).astype("f4")[:, None, None]
        changes[chain[1:], lag] = np.square(beats[chain[1:]] - faded * beats[chain[:-1]]).mean(1) / 2
    height = np.ptp(beats.mean(0), axis=0)
    active = tissue = is_tissue(height, noise)
    if not trials and (paired := ~np.isnan(changes[:, 1, 0])).sum() >= 2:
        total = beats.var(1).mean(0)
        active = is_tissue(np.sqrt(total), noise)
        tissue = tissue & ~is_out_of_step(total, *changes[paired].mean(0) / 2)
    amplitude = np.outer(sizes / sizes.mean(), height)
    smaller = np.min([np.ptp(beats[half].mean(0), axis=0) for half in halves if len(half)], axis=0)
    return (
        amplitude,
        changes,
        smaller / np.maximum(height, 1e-30),
        tissue,
        bool(2 * tissue.sum() > active.sum()),
        fading,
    )


def _fading(numbers: np.ndarray, sizes: np.ndarray) -> float:
    """Return the trend of the sizes a beat, or 1 if it could be chance."""
    if len(sizes) < 5:
        return 1.0
    x, y = numbers - numbers.mean(), np.log(sizes) - np.log(sizes).mean()
    slope = x @ y / (x @ x)
    error = math.sqrt(np.sum((y - slope * x) ** 2) / (len(x) - 2) / (x @ x))
    return math.exp(slope) if abs(slope) > (3 + 12 / len(x)) * error else 1.0


@dataclass(frozen=True, eq=False)
class Tally:
    """Running sums for one mean beat. Its size does not grow with the run."""

    condition: str
    since_s: float  # the condition's start
    cycle_s: float = math.nan
    first_s: float = math.inf  # of the first beat in the mean
    count: int = 0
    amplitude: np.ndarray | float = 0.0  # (N,) summed over the beats
    changes: np.ndarray | float = 0.0  # (2, N)
    pairs: np.ndarray | float = 0.0  # (2, 1)
    noise: np.ndarray | float = 0.0  # (N,) variance of the sum of the beats
    blur: np.ndarray | float = 0.0  # (N,) of the sum of the beats, not squared
    error: float = math.nan
    together: bool = True
    fading: float = 1.0
    latest: float = 1.0  # the newest beats' amplitude over the mean's
    precise: bool = False
    calm: int = 0  # regular beats since something abnormal
    upset: tuple[float, str] = (-math.inf, "")  # when and what that was
    last_s: float = -math.inf
    enough_at_beat: int | None = None
    stop_at_s: float | None = None

    def after(self, new: Evidence, upsets: list[tuple[float, str]], settings: Settings) -> "Tally":
        """Return the tally with more beats. `upsets` are the times and kinds of abnormal events, in order."""
        own = np.arange(1, len(new.numbers) + 1)[:, None]
        count = self.count + own
        amplitude = self.amplitude + new.amplitude.cumsum(0)
        changes = self.changes + np.nan_to_num(new.changes).cumsum(0)
        pairs = self.pairs + (~np.isnan(new.changes[..., :1])).cumsum(0)
        noise, blur = self.noise + own**2 * new.noise, self.blur + own * np.sqrt(new.blur)
        errors = np.full(len(own), np.nan)
        if (tissue := new.tissue).any():
            variation, apart = _variation(changes[..., tissue], pairs, amplitude[:, tissue] / count)
            shares = np.sqrt(count * variation + (noise + blur**2)[:, tissue]) / amplitude[:, tissue]
            shares /= np.where(apart, np.maximum(new.smaller[tissue], 0.01), 1)
            errors = np.quantile(shares, _SHARE_OF_TISSUE, axis=1)

        precise, calm, last_s = self.precise, self.calm, self.last_s
        enough_at_beat, stop_at_s = self.enough_at_beat, self.stop_at_s
        upsets_s = np.array([time_s for time_s, _ in upsets])
        for i, error in enumerate(errors):
            # An estimate that has passed may waver a little without taking its word back.
            limit = settings.precision * (1.15 if precise else 1)
            precise = bool(error <= limit and count[i, 0] >= settings.min_beats and new.together)
            earlier, sooner, later = np.searchsorted(
                upsets_s, [last_s, new.start_s[i], new.end_s[i]], "right"
            )
            calm, last_s = 0 if later > sooner else 1 if sooner > earlier else calm + 1, float(new.end_s[i])
            if not (precise and calm >= settings.min_beats):
                stop_at_s = None
                continue
            enough_at_beat = enough_at_beat or int(new.numbers[i])
            if stop_at_s is None and last_s - self.since_s >= settings.min_seconds:
                stop_at_s = last_s
        return replace(
            self,
            first_s=min(self.first_s, float(new.start_s[0])),
            count=int(count[-1, 0]),
            amplitude=amplitude[-1],
            changes=changes[-1],
            pairs=pairs[-1],
            noise=noise[-1],
            blur=blur[-1],
            error=float(errors[-1]),
            together=new.together,
            fading=new.fading,
            latest=float(new.amplitude[-2:].mean() * count[-1, 0] / max(amplitude[-1].mean(), 1e-30)),
            precise=precise,
            calm=calm,
            upset=upsets[later - 1] if later else self.upset,
            last_s=last_s,
            enough_at_beat=enough_at_beat,
            stop_at_s=stop_at_s,
        )

    def gauge(self, settings: Settings, now_s: float, trouble: str, upset: tuple[float, str]) -> Gauge:
        """Return the reading. `trouble` is why no beats are coming; `upset` is the latest abnormal event."""
        unit = "beat" if settings.onsets_s is None else "trial"
        gauge = Gauge(
            condition=self.condition, beats=self.count, error=self.error, enough_at_beat=self.enough_at_beat
        )
        if trouble or not self.count:
            return replace(gauge, reason=trouble or f"no regular {unit} yet")
        if not self.together:
            why = "the tissue does not beat together" if unit == "beat" else "no response is resolved yet"
            return replace(gauge, reason=why)
        known = f"the mean {unit} is known to {self.error:.1%}" if self.error >= 0 else "the error is unknown"
        wanted = f"{100 * settings.precision:.3g}% is asked for"
        for_precision = 0 if self.precise else self._forecast(settings)
        if for_precision is None:
            why = "bleaching takes more than averaging gains" if self.fading < 1 else "the signal is too weak"
            return replace(gauge, reason=f"{why}: {known}, and {wanted}")
        for_calm = settings.min_beats - (0 if upset[0] >= self.last_s else self.calm)
        cycle_s = self.cycle_s if self.cycle_s > 0 else self.last_s - self.first_s
        for_time = math.ceil((self.since_s + settings.min_seconds - self.last_s) / cycle_s)
        needed = max(for_precision, for_calm, for_time, 0)
        if not needed:
            reason = f"enough: {known}. This speaks of the mean {unit} only, and not of rare events"
        elif self.count < settings.min_beats:
            reason = f"{self.count} of at least {settings.min_beats} regular {unit}s"
        elif for_precision:
            reason = f"{known}, and {wanted}"
        elif for_calm > 0:
            event = f"{upset[1]} at {upset[0]:.1f} s"
            reason = f"{known}, but {settings.min_beats} regular {unit}s must follow the {event}"
        else:
            reason = f"{known}; watching for abnormal events until {self.since_s + settings.min_seconds:g} s"
        return replace(
            gauge,
            progress=self.count / (self.count + needed),
            enough=not needed,
            reason=reason,
            beats_needed=needed,
            seconds_needed=max(self.last_s + needed * cycle_s - now_s, 0.0),
        )

    def _forecast(self, settings: Settings) -> int | None:
        """Return how many more beats the precision needs, as they fade, or None if it is out of reach."""
        if self.count < settings.min_beats and not self.error < 1:
            return settings.min_beats - self.count
        sizes = self.latest * min(self.fading, 1.0) ** np.arange(1, _HORIZON)
        # Shot noise fades with the light and read noise does not.
        spread = np.sqrt(self.count * (self.count + np.cumsum((1 + sizes) / 2)))
        reached = np.flatnonzero(self.error * spread / (self.count + sizes.cumsum()) <= settings.precision)
        return int(reached[0]) + 1 if len(reached) else None


def _variation(
    changes: np.ndarray, pairs: np.ndarray, amplitude: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (n, N) variance of one beat to reckon with, and (n, 1) whether the beats alternate.

    Under alternans, odd and even beats are judged apart, so each mean has half of the beats.
    """
    successive, alternate = np.moveaxis(changes / np.maximum(pairs, 1), 1, 0)
    swing = np.sqrt(np.maximum(successive - alternate, 0)) / amplitude
    clear = (successive > (3 + 20 / np.maximum(pairs[:, 1], 1)) * alternate) & (swing > 0.01)
    apart = (clear.mean(1, keepdims=True) > 0.2) & (pairs[:, 1] >= 2)
    variance, freedom = np.where(apart, 2 * alternate, successive), np.where(apart, pairs[:, 1], pairs[:, 0])
    # A large beat is large everywhere, so its error is one draw and not an average over the pixels.
    # The factor is about the square of Student's 97.5% point.
    caution = np.where(freedom >= 2, 4 * (1 + 4 / np.maximum(freedom, 1)), np.nan)
    return caution * variance, apart
