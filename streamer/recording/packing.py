"""A record: named JSON values and arrays as one compressed byte string (see docs/format.md)."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import zstandard

SMALL_BYTES = 1 << 17  # up to here the slow level, which saves a tenth, takes only milliseconds
FAST_LEVEL, SLOW_LEVEL = 1, 15


def pack(fields: Mapping[str, Any], *, lasting: bool = False) -> bytes:
    """Return the record that holds `fields`. A `lasting` one is worth a little more effort."""

    def compress(data: bytes | memoryview) -> bytes:
        return zstandard.compress(data, SLOW_LEVEL if lasting and len(data) <= SMALL_BYTES else FAST_LEVEL)

    values, arrays, parts = {}, {}, []
    for name, value in fields.items():
        if isinstance(value, np.ndarray):
            parts.append(compress(_planes(value).data))
            arrays[name] = {"dtype": value.dtype.name, "shape": value.shape, "bytes": len(parts[-1])}
        else:
            values[name] = value.item() if isinstance(value, np.generic) else value
    head = compress(json.dumps({"values": values, "arrays": arrays}, separators=(",", ":")).encode())
    return b"".join([len(head).to_bytes(4, "little"), head, *parts])


class Record(Mapping[str, Any]):
    """The fields of a packed record. An array is decompressed when it is asked for."""

    def __init__(self, packed: bytes) -> None:
        data = memoryview(packed)
        end = 4 + int.from_bytes(data[:4], "little")
        head = json.loads(zstandard.decompress(data[4:end]))
        self._values = head["values"]
        self._arrays = {}
        for name, array in head["arrays"].items():
            start, end = end, end + array["bytes"]
            self._arrays[name] = data[start:end], np.dtype(array["dtype"]), array["shape"]

    def __getitem__(self, name: str) -> Any:
        if name in self._values:
            return self._values[name]
        data, dtype, shape = self._arrays[name]
        return _from_planes(zstandard.decompress(data), dtype).reshape(shape)

    def __iter__(self) -> Iterator[str]:
        return iter([*self._values, *self._arrays])

    def __len__(self) -> int:
        return len(self._values) + len(self._arrays)


def _is_zigzag(dtype: np.dtype) -> bool:
    return dtype.kind == "i" and dtype.itemsize > 1


def _planes(array: np.ndarray) -> np.ndarray:
    """Return every value's lowest byte, then every next byte, and so on: like bytes compress well."""
    flat = np.ascontiguousarray(array).reshape(-1)
    if _is_zigzag(flat.dtype):  # 0, -1, 1, -2 become 0, 1, 2, 3, so small values have empty high bytes
        flat = (flat << 1) ^ (flat >> (8 * flat.itemsize - 1))
    return flat.view(np.uint8).reshape(-1, flat.itemsize).T.reshape(-1)


def _from_planes(data: bytes, dtype: np.dtype) -> np.ndarray:
    planes = np.frombuffer(data, np.uint8).reshape(dtype.itemsize, -1)
    flat = planes[-1].astype(f"u{dtype.itemsize}", copy=False)
    for plane in planes[-2::-1]:  # several times faster than a transposed copy
        flat <<= 8
        flat |= plane
    if _is_zigzag(dtype):
        flat = (flat >> 1) ^ -(flat & 1)
    return flat.view(dtype)
