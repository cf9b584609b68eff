"""Commands that analyse a recording's factors: ica, cells, epochs, sync and complete."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from acquisition.errors import UserError
from eigenbeat.commands.options import Json
from eigenbeat.commands.recordings import Rec

if TYPE_CHECKING:
    import numpy as np

    from streamer.recording.reader import Recording

app = typer.Typer()

Out = Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder for the results.")]
Method = Annotated[Literal["jade", "fastica"], typer.Option(help="How to unmix.")]
Domain = Annotated[
    Literal["spatial", "temporal"], typer.Option(help="Make the maps independent, or the time courses.")
]


@contextmanager
def _opened(path: Path) -> Iterator["Recording"]:
    """Open a recording and show its warnings. What the analysis refuses becomes a plain message."""
    from streamer.recording import reader

    with reader.open(path, skip_damaged=True) as recording:
        for warning in recording.warnings:
            typer.echo(f"Warning: {path.name}: {warning}", err=True)
        if len(recording) < 2:
            raise UserError(f"{path} holds {len(recording)} frames, too few to analyse")
        try:
            yield recording
        except ValueError as error:
            raise UserError(str(error)) from error


def _check_unused(out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"{out} exists and is never overwritten; choose another name")


def _say(summary: dict[str, Any], lines: list[str], as_json: bool) -> None:
    typer.echo(json.dumps(summary) if as_json else "\n".join(filter(None, lines)))


def _about(recording: "Recording", **facts: Any) -> dict[str, Any]:
    return {"recording": recording.path.name, "warnings": recording.warnings, **facts}


@app.command()
def ica(
    rec: Rec,
    out: Out,
    components: Annotated[
        int | None, typer.Option(help="How many to unmix. Default: those above the noise, 30 at most.")
    ] = None,
    method: Method = "jade",
    domain: Domain = "spatial",
    as_json: Json = False,
) -> None:
    """Unmix the whole field into independent maps, time courses and power spectra."""
    _check_unused(out)
    from eigenbeat.analysis_files import new_folder, write_sources
    from streamer.analysis.independent import ica

    with _opened(rec) as recording:
        sources = ica(recording, components, method=method, domain=domain)
        peaks = zip(sources.spectra.peak_hz.tolist(), sources.spectra.sinusoidal.tolist(), strict=True)
        listed = [{"peak_hz": peak_hz, "sinusoidal": sinusoidal} for peak_hz, sinusoidal in peaks]
        summary = _about(recording, method=method, domain=domain, components=listed)
        with new_folder(out, summary) as folder:
            write_sources(folder, sources, recording)
    _say(summary, [f"Wrote {len(listed)} independent components to {out}"], as_json)


@app.command()
def cells(rec: Rec, out: Out, method: Method = "jade", as_json: Json = False) -> None:
    """Find cells that fire out of step, and other cells and regions, each with its own trace."""
    _check_unused(out)
    from eigenbeat.analysis_files import new_folder, write_cells
    from streamer.analysis.cells import find_cells

    with _opened(rec) as recording:
        found = find_cells(recording, method=method)
        listed = [
            {"number": n, "kind": c.kind, "x": c.centre[1], "y": c.centre[0], "pixels": int(c.inside.sum())}
            for n, c in enumerate(found, 1)
        ]
        summary = _about(recording, method=method, cells=listed)
        with new_folder(out, summary) as folder:
            write_cells(folder, found, recording)
    count = [cell.kind for cell in found].count
    said = f"Out of step: {count('out of step')}. Other cells: {count('cell')}. Regions: {count('region')}."
    _say(summary, [said, f"Wrote {out}"], as_json)


def _onsets(
    recording: "Recording", period: float | None, first: float | None, table: Path | None, marker: str | None
) -> "np.ndarray | list[float]":
    from acquisition.event_times import read_event_times
    from streamer.analysis.trials import periodic_onsets

    if table is not None:
        return read_event_times(table)
    if period is not None:
        return periodic_onsets(period, first or 0.0, float(recording.times[-1]))
    found = [time_s for time_s, text in recording.markers if marker in ("*", text)]
    if not found:
        known = ", ".join(sorted({repr(text) for _, text in recording.markers})) or "none"
        raise UserError(f"no marker is {marker!r}; this recording has: {known}")
    return found


def _enough_trials(recording: "Recording", onsets_s: "np.ndarray", precision: float) -> dict[str, Any]:
    from streamer.cardiac.settings import Settings
    from streamer.cardiac.study import follow

    info = recording.info
    settings = Settings(
        fps=info.fps, precision=precision, saturation=info.saturation, onsets_s=onsets_s.tolist()
    )
    status = follow(recording, recording.times, settings)[0].status
    return {"enough_at_trial": status.enough_at_beat, "enough_reason": status.gauge.reason}


@app.command()
def epochs(
    rec: Rec,
    out: Out,
    period: Annotated[float | None, typer.Option(help="Seconds from one onset to the next.")] = None,
    first: Annotated[float | None, typer.Option(help="With --period: the first onset. Default: 0 s.")] = None,
    onsets: Annotated[Path | None, typer.Option(metavar="CSV", help="A file of onset times.")] = None,
    marker: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Onsets are the markers with this text; '*' for all.")
    ] = None,
    before: Annotated[
        float | None, typer.Option(help="Seconds of baseline. Default: a fifth of the shortest interval.")
    ] = None,
    after: Annotated[
        float | None, typer.Option(help="Seconds after each onset. Default: the rest of that interval.")
    ] = None,
    pairs: Annotated[bool, typer.Option("--pairs", help="First average each two frames.")] = False,
    alpha: Annotated[float, typer.Option(help="The significance level.")] = 0.05,
    precision: Annotated[float, typer.Option(help="Of the mean trial, for 'enough'; a share.")] = 0.03,
    denoised: Annotated[
        bool, typer.Option("--denoised", help="Also write the denoised trial average at full size.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Average stimulus trials, and test whether and where anything follows the stimulus."""
    if sum(given is not None for given in (period, onsets, marker)) != 1:
        raise UserError("give the onsets in exactly one way: --period, --onsets or --marker")
    if first is not None and period is None:
        raise UserError("--first applies only with --period")
    _check_unused(out)
    from eigenbeat.analysis_files import new_folder, write_epochs
    from streamer.analysis.epochs import epochs

    with _opened(rec) as recording:
        onsets_s = _onsets(recording, period, first, onsets, marker)
        result = epochs(recording, onsets_s, before_s=before, after_s=after, pairs=pairs, alpha=alpha)
        trials, known_dark = result.trials, recording.info.dark_offset is not None
        facts = ("following", "p_value", "peak_hz", "sinusoidal", "remainder")
        summary = _about(
            recording,
            trials=len(trials.onsets_s),
            left_out_s=trials.left_out_s.tolist(),
            responds=result.responds,
            p_value=result.p_value,
            alpha=alpha,
            caution=result.caution,
            unit="share of the mean light" if known_dark else "share of the mean counts; dark offset unknown",
            components=[{name: getattr(one, name) for name in facts} for one in result.components],
            **_enough_trials(recording, trials.onsets_s, precision),
        )
        with new_folder(out, summary) as folder:
            write_epochs(folder, result, recording, denoised=denoised)
    verdict = "No response was found"
    if result.responds:
        verdict = f"A response of {max(result.response, key=abs):+.2%} follows the stimulus"
    lines = [
        f"{verdict} in {summary['trials']} trials (p = {result.p_value:.2g}).",
        result.caution,
        "" if known_dark else "The dark offset is unknown, so changes are shares of the counts and read low.",
        f"Trials left out, for a gap or an end: {len(trials.left_out_s)}." if len(trials.left_out_s) else "",
        f"Enough trials for a map of every pixel: {summary['enough_reason']}",
        f"Wrote {out}",
    ]
    _say(summary, lines, as_json)


@app.command()
def sync(
    first: Annotated[Path, typer.Argument(help="A recording.")],
    second: Annotated[Path, typer.Argument(help="Another of the same field, at any frame rate.")],
    max_lag: Annotated[float | None, typer.Option(help="Search only this many seconds each way.")] = None,
    as_json: Json = False,
) -> None:
    """Find the lag between two recordings of one field, to less than a frame."""
    from streamer.analysis.synchronise import CAVEAT, synchronise

    with _opened(first) as one, _opened(second) as other:
        found = synchronise(one, other, max_lag_s=max_lag)
    rivals = ", ".join(f"{lag_s:+.4f}" for lag_s in found.rival_lags_s[:4])
    lines = [
        f"Time t in {first.name} is t {found.lag_s:+.4f} s in {second.name} (r = {found.correlation:.3f}).",
        rivals and f"The rhythm is so regular that other lags fit as well, such as {rivals} s.",
        "The match is loose: check that both show the same beats." if abs(found.correlation) < 0.9 else "",
        CAVEAT,
    ]
    _say({**vars(found), "caveat": CAVEAT}, lines, as_json)


@app.command()
def complete(
    given: Annotated[Path, typer.Argument(help="A short recording of the kind that you have.")],
    wanted: Annotated[Path, typer.Argument(help="A short recording of the kind that is missing.")],
    long: Annotated[Path, typer.Argument(help="A long recording of the first kind.")],
    out: Annotated[Path, typer.Option(metavar="REC", help="The predicted recording, a new file.")],
    lag: Annotated[
        float | None,
        typer.Option(
            help="Time t in GIVEN is t + this in WANTED; 0 if simultaneous. Default: as sync finds."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Predict a missing movie, such as bright-field from fluorescence, having learnt from a short pair."""
    if out.exists():
        raise UserError(f"{out} exists and is never overwritten; choose another name")
    from streamer.analysis.completion import shared_basis
    from streamer.analysis.synchronise import CAVEAT
    from streamer.recording.writer import write

    with _opened(given) as ours, _opened(wanted) as theirs, _opened(long) as source:
        basis = shared_basis(ours, theirs, lag_s=lag)
        prediction = basis.predict(source)
        facts = ("lag_s", "rank", "delays_s", "held_out_frames", "held_out_explained", "held_out_rms")
        summary = {name: getattr(basis, name) for name in facts} | {"covered": prediction.covered}
        summary |= {"from": long.name, "pair": [given.name, wanted.name], "caveat": CAVEAT * (lag is None)}
        timing = source.info.model_dump(include={"fps", "clock", "counts_losses"})
        info = theirs.info.model_copy(update={**timing, "source": "predicted", "frames": len(source)})
        logs: dict[str, Any] = {
            "numbers": source.numbers.tolist(),
            "gaps": source.gaps,
            "markers": source.markers,
        }
        write(
            out,
            info,
            prediction.segments(info.fps),
            source.times.tolist(),
            notes={"predicted": summary},
            **logs,
        )
    lines = [
        f"On {basis.held_out_frames} held-out frames the prediction explains {basis.held_out_explained:.1%} "
        f"of the denoised variance; RMS error {basis.held_out_rms:.3g} counts.",
        f"The pair was aligned at {basis.lag_s:+.4f} s. {CAVEAT}" if lag is None else "",
        f"Wrote {out}, marked as predicted.",
    ]
    _say(summary, lines, as_json)
