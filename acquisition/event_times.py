"""Stimulus times from a CSV file, as people and spreadsheets save them."""

import csv
import re
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from acquisition.errors import UserError

MAX_FILE_BYTES = 5 << 20
SHORTEST_USUAL_INTERVAL_S = 0.015  # anything faster is a sampled trace, not a list of stimuli
_UNITS = {
    "s|secs?|seconds?": 1.0,
    "ms|msecs?|milliseconds?": 1e-3,
    "[uµμ\ufffd]s|microseconds?": 1e-6,  # a µ from an older Windows program is no UTF-8
    "min|minutes?": 60.0,
}
_UNIT = "|".join(_UNITS)
_TIME = re.compile(rf"\b(times?|timestamps?|onsets?|starts?|t|zeit|temps|tiempo|{_UNIT})\b")
_NOT_TIME = re.compile(
    r"\b(durations?|width|end|stop|offset|intervals?|period|delay|isi|frames?|samples?|hz)\b"
)
_NUMBER = re.compile(rf"(?P<digits>[-+]?[.,]?\d[\d.,'’\s]*?(e[-+]?\d+)?) ?(?P<unit>{_UNIT})?")
_REMEDY = "Save one time a line, under the heading time_s or time_ms"


class _Row(NamedTuple):
    line: int
    cells: list[str]  # in lower case, without the empty ones at the end


def read_event_times(path: str | PathLike[str]) -> np.ndarray:
    """Return a file's times, (n,), in seconds since the first frame. docs/files.md has the rules."""
    try:
        with Path(path).open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    if len(data) > MAX_FILE_BYTES:
        raise UserError(f"{path} is over 5 MB, too large for a list of times. {_REMEDY}")
    if b"\0" in data:
        raise UserError(f"{path} is a workbook or UTF-16 text. Save it as CSV UTF-8")
    try:
        return _times(data.decode("utf-8-sig", errors="replace").lower().replace("−", "-").splitlines())
    except (ValueError, csv.Error) as error:
        raise UserError(f"{path}: {error}. {_REMEDY}") from error


def _times(lines: list[str]) -> np.ndarray:
    last = [line for line in lines if re.search(r"\d", line)][-3:]
    delimiter = next((mark for mark in "\t;|" if 2 * sum(mark in line for line in last) > len(last)), ",")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows = [_Row(reader.line_num, cells) for cells in map(_trimmed, reader) if cells]
    column, start, heading = _find_column(rows)
    body = [row for row in rows[start:] if not row.cells[0].startswith("#") and row.cells != heading]
    if len(body) == 1 and len(body[0].cells) > 2 and len(heading) <= 1:  # all the times on one line
        entries = [(body[0].line, cell) for cell in body[0].cells[column:]]
    else:
        entries = [(row.line, _entry(row, column, len(heading), delimiter)) for row in body]
    above = [_words(" ".join(row.cells)) for row in rows[:start]]
    unit_s = _unit_s(_words(heading[column]) if column < len(heading) else "")
    if not unit_s and start and rows[start - 1].cells != heading:  # a line of units under the headings
        unit_s = _unit_s(_words("".join(rows[start - 1].cells[column : column + 1])))
    if not unit_s and any(
        _unit_s(title) not in (None, 1) for title in above if title != _words(" ".join(heading))
    ):
        raise ValueError("a line above the times names a unit, but their heading does not")
    times = _values(entries, unit_s or 1.0, delimiter)
    if (backwards := np.flatnonzero(np.diff(times) <= 0)).size:
        line, text = entries[backwards[0] + 1]
        raise ValueError(f"line {line} has {text}, which is not later than the time before it")
    if len(times) > 50 and np.median(np.diff(times)) < SHORTEST_USUAL_INTERVAL_S:
        raise ValueError("its times are too close for stimuli: it looks like a sampled trace")
    return times


def _trimmed(cells: list[str]) -> list[str]:
    cells = [cell.strip().strip('="').strip("'") for cell in cells]
    return cells[: max((i + 1 for i, cell in enumerate(cells) if cell), default=0)]


def _words(heading: str) -> str:
    """Return a heading's words, without quantities such as the 2 ms of a pulse."""
    return re.sub(r"(times?(?:tamps?)?)|_", r" \1 ", re.sub(rf"\d ?({_UNIT})\b", "", heading))


def _unit_s(words: str) -> float | None:
    return next(
        (scale for name, scale in reversed(_UNITS.items()) if re.search(rf"(?<!\w)({name})\b", words)), None
    )


def _is_number(cell: str) -> bool:
    return len(cell) < 50 and _NUMBER.fullmatch(cell) is not None


def _find_column(rows: list[_Row]) -> tuple[int, int, list[str]]:
    """Return the column of the times, the row where they begin, and the headings if there are any."""
    has_numbers = [any(map(_is_number, row.cells)) and not row.cells[0].startswith("#") for row in rows]
    starts = [i for i, numbers in enumerate(has_numbers) if numbers and not (i and has_numbers[i - 1])]
    if not starts:
        raise ValueError("it holds no plain numbers; clock times and dates do not say when the movie began")
    for start in starts:  # titles such as "rate, 2" may come first
        heading = rows[start - 1].cells if start else []
        if start > 1 and all(re.fullmatch(rf"\W*({_UNIT})?\W*", cell) for cell in heading):
            heading = rows[start - 2].cells
        names = [_words(cell) for cell in heading]
        timed = [i for i, name in enumerate(names) if _TIME.search(name) and not _NOT_TIME.search(name)]
        timed = [i for i in timed if any(map(_is_number, rows[start].cells[i : i + 1]))]
        if len(timed) > 1:
            raise ValueError(f"the times could be under {' or '.join(repr(heading[i]) for i in timed)}")
        if timed:
            return timed[0], start, heading
        if _is_number(rows[start].cells[0]):
            break
    start = starts[0]
    heading, cells = rows[start - 1].cells if start else [], rows[start].cells
    numeric = [i for i, cell in enumerate(cells) if _is_number(cell)]
    if len(numeric) > 1 and (start < len(rows) - 1 or len(numeric) == 2 or len(heading) > 1):
        raise ValueError(
            f"line {rows[start].line} has several numbers, and no heading says which is the time"
        )
    if numeric[0] < len(heading) and _NOT_TIME.search(_words(heading[numeric[0]])):
        raise ValueError(f"{heading[numeric[0]]!r} is not the time of each stimulus")
    return numeric[0], start, heading


def _entry(row: _Row, column: int, headings: int, delimiter: str) -> str:
    """Return the text of a row's time."""
    if delimiter == "," and headings == 1 and len(row.cells) == 2 and row.cells[1][:1].isdecimal():
        return ",".join(row.cells)  # a spreadsheet puts no quotes round the decimal commas of a lone column
    if any(map(_is_number, row.cells[max(headings, column + 1) :])):
        raise ValueError(f"line {row.line} has more numbers than there are headings")
    return "".join(row.cells[column : column + 1])


def _values(entries: list[tuple[int, str]], unit_s: float, delimiter: str) -> np.ndarray:
    """Return the entries in seconds, read with the one decimal mark that suits them all."""
    point, comma = (np.array([_value(text, mark, unit_s) for _, text in entries]) for mark in ".,")
    readings = [values for values in (point, comma) if np.isfinite(values).all()]
    if not readings:
        line, text = entries[max(np.isfinite(point).argmin(), np.isfinite(comma).argmin())]
        raise ValueError(f"line {line} has {text[:40]!r} where a time like those above it should be")
    if len(readings) == 2 and (point != comma).any():
        line, text = entries[(point != comma).argmax()]
        if "," in text or delimiter == ";":
            raise ValueError(f"line {line} has {text}, whose mark could be for decimals or for thousands")
    return readings[0]


def _value(text: str, mark: str, unit_s: float) -> float:
    """Return `text` in seconds, if `mark` is the decimal mark; NaN if it then is no number."""
    if not (len(text) < 50 and (match := _NUMBER.fullmatch(text))):
        return np.nan
    thousands = rf"[{'.,'.replace(mark, '')}'’\s]"
    if not re.fullmatch(
        rf"[-+]?(\d*|[1-9]\d{{0,2}}({thousands}\d{{3}})+)([{mark}]\d*)?(e.*)?", match["digits"]
    ):
        return np.nan
    number = float(re.sub(thousands, "", match["digits"]).replace(",", "."))
    return number * (_unit_s(match["unit"] or "") or unit_s)
