"""What each measure means here. Tools differ, so every output carries these words."""

_DURATION = "Time from the steepest rise until {}% of the amplitude has recovered."
_WIDTH = "Time between the upward and downward crossings of the level of {}% recovery."

MEASURES = {
    "activation_s": "Time of the beat trace's steepest rise: the centre of the top tenth of its slope.",
    "cycle_length_ms": "Time since the activation before. Unknown where a gap could hide a beat.",
    "amplitude": "Peak minus the diastolic level at the foot of the upstroke, in counts, less drift.",
    "dff": "ΔF/F0: amplitude over the diastolic level minus the dark offset. Unknown without that offset.",
    "rise_ms": "Time from 10% to 90% of the amplitude.",
    "max_slope_per_s": "Slope at the steepest rise, in counts a second.",
    **{f"catd{level}_ms": _DURATION.format(level) for level in (30, 50, 80, 90)},
    **{f"width{level}_ms": _WIDTH.format(level) for level in (50, 80)},
    "tau_ms": "Time constant of one exponential with a free end level, fitted from 30% recovery on.",
    "alternans": "1 − small/large, of a beat's amplitude and the mean amplitude of its two neighbours.",
    "latency_ms": "Time from the stimulus before the beat to its activation.",
    "captured": "The beat is the first after its stimulus, at the latency that most beats share.",
}
MAPS = {
    "activation_ms": "Time of each pixel's steepest rise after the earliest pixel's.",
    "cv": "Bayly's local fit: the inverse gradient of a plane fitted to the activation times.",
    **{name: MEASURES[name] for name in ("catd80_ms", "catd50_ms", "rise_ms", "tau_ms", "amplitude", "dff")},
    "snr": "Amplitude over the standard deviation of one raw pixel in one frame.",
    "alternans": "(odd − even) / the larger, of the amplitudes of the mean odd and the mean even beat.",
    "dominant_frequency_hz": "The highest peak of the spectrum from 0.08 to 40 Hz.",
    "phase_rad": "Phase at the tissue's dominant frequency, over three cycles.",
    "out_of_step": "1 where much of the signal repeats neither with each beat nor with every other one.",
    "motion": "1 where local shifts of the picture explain over half of the beat.",
}
HEADLINE = (
    "From amplitude to alternans, a beat's value is the median over sampled tissue pixels, each aligned on "
    "its own upstroke, without saturated pixels. For contraction it is that of the beat trace."
)
CORRECTED = "Fridericia's correction: the duration over the cube root of the cycle length in seconds."
PROMISE = (
    "Enough: in 90% of the tissue that follows the beat, each pixel's denoised mean beat is known to within "
    "the precision, as RMS error over amplitude. It speaks of the mean beat only, and not of rare events."
)
