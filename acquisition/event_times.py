"""Stimulus times from a CSV file, as people and spreadsheets save them."""

import csv
import re
import unicodedata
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
    "[uμ\ufffd]s|microseconds?": 1e-6,  # a µ from an older Windows program is no UTF-8
    "min|minutes?": 60.0,
}
_UNIT = "|".join(_UNITS)
_TIME = re.compile(rf"\b(times?|timestamps?|onsets?|starts?|t|zeit|temps|tiempo|{_UNIT})\b")
_NOT_TIME = re.compile(
    r"\b(durations?|width|end|stop|offset|intervals?|period|delay|isi|frames?|samples?|hz)\b"
)
_NUMBER = re.compile(rf"(?P<digits>[-+]?[.,]?\d[\d.,'’\s]*?(e[-+]?\d+)?) ?(?P<unit>{_UNIT})?")
_COMMENT = re.compile(r"#(?!n/a|[a-z/0]+[!?]$|#+$)")  # but not a spreadsheet's error
_SPOILT = re.compile(r"^(nan|n/?a|[-+]?inf(inity)?|#\S+)$|\d[.,]\d| \d+$")  # a bad first time is no heading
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
        text = unicodedata.normalize("NFKC", data.decode("utf-8-sig", errors="replace"))
        return _times(text.lower().replace("−", "-").splitlines())
    except (ValueError, csv.Error) as error:
        raise UserError(f"{path}: {error}. {_REMEDY}") from error


def _times(lines: list[str]) -> np.ndarray:
    last = [line for line in lines if re.search(r"\d", line)][-3:]
    delimiter = next((mark for mark in "\t;|" if 2 * sum(mark in line for line in last) > len(last)), ",")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows = [_Row(reader.line_num, cells) for cells in map(_trimmed, reader) if cells]
    if not any(map(_has_numbers, rows)):
        raise ValueError("it holds no times as plain numbers, counted from the first frame")
    top, column = _find_heading(rows) or _find_lone_column(rows)
    heading = rows[top].cells if top >= 0 else []
    body = [row for row in rows[top + 1 :] if not _COMMENT.match(row.cells[0]) and row.cells != heading]
    units = body.pop(0).cells if body and _is_units(body[0]) else heading
    unit_s = _unit_s(_words("".join(units[column : column + 1])))
    if not unit_s and any(
        _unit_s(_words(" ".join(row.cells))) not in (None, 1) for row in rows[: max(top, 0)]
    ):
        raise ValueError("a line above the times names a unit, but their heading does not")
    if not body:
        raise ValueError(f"there are no times under the heading in line {rows[top].line}")
    if len(body) == 1 and len(body[0].cells) > 2 and len(heading) <= 1:  # all the times on one line
        entries = [(body[0].line, cell) for cell in body[0].cells[column:]]
    else:
        entries = [(row.line, _entry(row, column, len(heading), delimiter)) for row in body]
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


def _has_numbers(row: _Row) -> bool:
    return any(map(_is_number, row.cells)) and not _COMMENT.match(row.cells[0])


def _is_units(row: _Row) -> bool:
    return all(re.fullmatch(rf"\W*({_UNIT})?\W*", cell) for cell in row.cells) and any(
        map(_unit_s, row.cells)
    )


def _find_heading(rows: list[_Row]) -> tuple[int, int] | None:
    """Return the row and column of the heading that names the times: the last before they begin."""
    found = None
    for index, row in enumerate(rows):
        if _has_numbers(row):
            if found and any(map(_is_number, row.cells[found[1][0] :][:1])):
                break
        elif not (found and _is_units(row)):
            names = enumerate(map(_words, row.cells))
            if timed := [i for i, name in names if _TIME.search(name) and not _NOT_TIME.search(name)]:
                found = index, timed
    if not found:
        return None
    index, columns = found
    first = next(filter(_has_numbers, rows[index:]), rows[index]).cells
    columns = [i for i in columns if any(map(_is_number, first[i : i + 1]))] or columns[:1]
    if len(columns) > 1:
        raise ValueError(
            f"the times could be under {' or '.join(repr(rows[index].cells[i]) for i in columns)}"
        )
    return index, columns[0]


def _find_lone_column(rows: list[_Row]) -> tuple[int, int]:
    """Return the row above the only column of numbers, -1 if there is none, and that column."""
    start = next(i for i, row in enumerate(rows) if _has_numbers(row))
    above, (line, cells) = rows[start - 1].cells if start else [], rows[start]
    column, *others = (i for i, cell in enumerate(cells) if _is_number(cell))
    if others and (start < len(rows) - 1 or len(others) == 1 or len(above) > 1):
        raise ValueError(f"line {line} has several numbers, and no heading says which is the time")
    heading = "".join(above[column : column + 1])
    if _NOT_TIME.search(_words(heading)) and not heading.startswith("# "):
        raise ValueError(f"{heading!r} is not the time of each stimulus")
    if _SPOILT.search(heading) and not heading.startswith("# "):
        raise ValueError(
            f"line {rows[start - 1].line} has {heading[:40]!r} where a time or a heading should be"
        )
    return start - 1, column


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
        raise ValueError(f"line {line} has {text[:40]!r} where a time like the others should be")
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
