"""The answers to the four questions of a glance, and the status line."""

import math
from pathlib import PureWindowsPath
from statistics import median
from typing import Literal, NamedTuple

from streamer.cardiac.results import Beat
from streamer.live.state import State

ANALYSIS_LAG_S = 6.0  # beats are found at checkpoints, which come up to 5 s apart
RECENT_S = 15.0


class Answer(NamedTuple):
    headline: str
    detail: str = ""
    tone: Literal["plain", "quiet", "good", "warn", "bad"] = "plain"


def number(value: float, digits: int = 3) -> str:
    """Return `value` to about `digits` figures with no exponent, or a dash for NaN."""
    if not math.isfinite(value):
        return "–"
    decimals = min(max(digits - 1 - math.floor(math.log10(abs(value))), 0), 6) if value else 0
    return f"{value:.{decimals}f}".replace("-", "−")


def size(count: float) -> str:
    """Return a count of bytes in decimal units."""
    power = min(max(int(math.log10(max(count, 1)) // 3), 1), 4)
    return f"{number(count / 1000**power, 2)} {' kMGT'[power]}B"


def clock(seconds: float) -> str:
    minutes, whole = divmod(int(max(seconds, 0)), 60)
    return f"{minutes}:{whole:02}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def file_name(path: str | None) -> str:
    """Return the last part of a path, which may come from a computer with either kind of slash."""
    return PureWindowsPath(path or "").name


def unusual(beat: Beat) -> bool:
    """Return whether a beat is flagged for more than lying at the edge of the data."""
    return bool(set(beat.flags) - {"cut short"}) or beat.captured is False


def preparation(state: State, *, live: bool) -> Answer:
    """Is it alive?"""
    cardiac, now_s = state.cardiac, state.status.seconds
    if not cardiac.beats:
        settled = not live or now_s > 2 * ANALYSIS_LAG_S
        return Answer("No beats found", tone="warn") if settled else Answer("Looking for beats", tone="quiet")
    beats = cardiac.beats[-6:] if live else cardiac.beats
    cycles_s = [beat.cycle_length_ms / 1000 for beat in beats if beat.cycle_length_ms > 0]
    rate = f"{number(60 / median(cycles_s), 2)}/min" if cycles_s else plural(len(beats), "beat")
    silence_s = now_s - beats[-1].activation_s
    if live and silence_s > ANALYSIS_LAG_S + 2 * median(cycles_s or [1.0]):
        return Answer(f"No beat for {silence_s:.0f} s", f"It was {rate}", "bad")
    headline = f"Beating, {rate}" if live else rate
    if events := [event for event in cardiac.events if not live or event.time_s > now_s - RECENT_S]:
        more = f", +{len(events) - 1}" if len(events) > 1 else ""
        return Answer(headline, f"{events[-1].kind.capitalize()} at {events[-1].time_s:.1f} s{more}", "warn")
    return Answer(headline, plural(cardiac.beat_count, "beat") + (" so far" if live else ""), "good")


def recording(state: State) -> Answer:
    """Is it recording?"""
    status = state.status
    if status.phase == "recording":
        return Answer(f"● Recording {clock(status.seconds)}", file_name(status.path), "bad")
    if status.saving:
        return Answer("Finishing the file")
    if status.last_saved:
        return Answer("Not recording", f"Saved {file_name(status.last_saved)}")
    if status.phase == "preview":
        return Answer(
            "Not recording", "Preview: nothing is saved" if status.can_record else "This source only previews"
        )
    return Answer(
        "Not recording", "Getting ready" if status.phase == "starting" else "Waiting for a camera", "quiet"
    )


def losses(state: State) -> Answer:
    """Is anything being lost?"""
    status, info = state.status, state.info
    if info is None:
        return Answer("No frames yet", tone="quiet")
    kept = plural(status.frames, "frame")
    if status.dropped:
        return Answer(f"{plural(status.dropped, 'frame')} lost", f"{kept} arrived", "bad")
    if status.backlog > info.fps:
        return Answer("Falling behind", f"{status.backlog / info.fps:.0f} s of frames are waiting", "warn")
    if not info.counts_losses:
        return Answer("None seen lost", "Camera losses unknown")
    return Answer("None lost", kept, "good")


def enough(state: State, *, live: bool) -> Answer:
    """May I stop?"""
    gauge = state.cardiac.gauge
    reason = gauge.reason[:1].upper() + gauge.reason[1:]
    if gauge.condition != "baseline":
        reason = f"[{gauge.condition[:30]}] {reason}"
    if not live:
        if gauge.enough_at_beat is None:
            return Answer("Not enough", reason, "warn")
        return Answer(
            f"Precise from beat {gauge.enough_at_beat}", reason, "good" if gauge.enough else "plain"
        )
    if state.status.phase != "recording":
        return Answer("Not recording", reason if state.shown else "", "quiet")
    if state.cardiac.stop_at_s is not None:
        return Answer("Yes, you may stop", reason, "good")
    if gauge.enough or gauge.beats_needed is None or gauge.seconds_needed is None:
        return Answer("Not yet", reason)
    return Answer(f"{plural(gauge.beats_needed, 'beat')} to go, {gauge.seconds_needed:.0f} s", reason)


def status_line(state: State, *, live: bool) -> str:
    """Return the figures for the foot of the window."""
    status, info = state.status, state.info
    if info is None:
        return ""
    parts = [f"{info.width}×{info.height}", f"{number(status.fps)} fps"]
    if live:
        parts += [f"latency {status.latency_ms:.0f} ms", f"backlog {status.backlog:,}"]
    parts.append(f"dropped {status.dropped:,}" + ("" if info.counts_losses else " (camera losses unknown)"))
    if status.malformed:
        parts.append(plural(status.malformed, "malformed message"))
    if status.bytes_on_disk:
        parts.append(f"{size(status.bytes_on_disk)} on disk")
    if status.ratio:
        parts.append(f"ratio {number(status.ratio, 2)}:1")
    if status.free_bytes is not None:
        parts.append(f"{size(status.free_bytes)} free")
    return "  ·  ".join(parts)
