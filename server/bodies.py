"""Bytes from a client become fields and arrays, without holding the event loop for long."""

import asyncio
import codecs
import io
import math
import re
import struct
import sys
from contextlib import suppress
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
import orjson

from foreact.core.errors import ForeactError, InputError, quoted
from foreact.core.input.frames import MAX_MAGNITUDE
from foreact.core.protocol import MAX_FRAMES, MAX_SEGMENTS, NPY
from foreact.core.rows import Floats, Rows

# It reads numbers twice as fast as orjson, but has no wheel for a later Python.
if sys.version_info < (3, 14):
    from simdjson import Parser

    _NUMBERS = Parser()

Body: TypeAlias = bytes | bytearray

# A parser holds the interpreter, so it is given a few milliseconds' worth at a time.
SLICE_BYTES = 1 << 18
FEW_BYTES = 1 << 13
# Between slices: a live step is read, queued, run and sent in this many passes of the event loop.
LOOP_PASSES = 4

MAX_WIDTH = 100_000
MAX_OTHER_BYTES = 2 << 20
MAX_CONTAINERS = 100_000
MAX_FIELDS = 32
MAX_NPY_HEADER = 4096
SEND_LESS = "only the model's last `context` seconds matter: send those, with an offset"

_FLOAT32 = np.dtype("<f4")
_FEATURES = re.compile(rb'"features"\s*+:\s*+\[(?=\s*+\[)')


async def read_json(body: Body) -> dict[str, Any]:
    """The fields of a JSON object, with any `features` as a float32 array."""
    features = None
    if len(body) > FEW_BYTES:
        if found := _FEATURES.search(body, 0, MAX_OTHER_BYTES):
            begin, end = found.end(), _end_of_rows(body, found.end())
            _check_other(len(body) - (end - begin))
            features = await _read_rows(body, begin, end)
            body = body[:begin] + body[end:]
        _check_other(len(body))
    fields = _loads(body[3:] if body.startswith(codecs.BOM_UTF8) else body)
    if not isinstance(fields, dict):
        raise InputError(f"expected a JSON object, got {quoted(fields)}")
    _check_field_counts(fields)
    if features is not None and fields.get("features") == []:
        fields["features"] = features
    elif fields.get("features") is not None:
        fields["features"] = matrix(fields["features"])
    return fields


def matrix(rows: Any) -> Floats:
    """Parsed JSON as [T, D]. Left to itself, numpy would size every cell by the longest string."""
    if rows == []:
        return np.empty((0, 0), np.float32)
    if not isinstance(rows, list) or not isinstance(rows[0], list):
        raise InputError(f"features: expected a list of rows of numbers, got {quoted(rows)}")
    if (width := len(rows[0])) > MAX_WIDTH:
        raise InputError(f"features: expected one row a frame, got a row of {width} numbers")
    pack, packed = struct.Struct(f"<{width}f").pack, []
    for row in rows:
        try:
            packed.append(pack(*row))
        except (struct.error, TypeError, OverflowError):
            raise _bad_row(row, width) from None
    return np.frombuffer(b"".join(packed), "<f4").reshape(len(rows), width)


def read_float32(body: Body, width: int) -> Floats:
    """A binary message of a stream."""
    if len(body) % (4 * width):
        raise InputError(
            f"expected whole frames of {width} float32 numbers ({4 * width} bytes each), "
            f"got {len(body)} bytes"
        )
    return np.ndarray((len(body) // (4 * width), width), _FLOAT32, body)


def read_npy(body: Body) -> Rows:
    """A view of the array in `body`. Nothing is unpickled, or allocated on the header's word."""
    width = 2 if body[6:7] == b"\x01" else 4
    start = 8 + width + int.from_bytes(body[8 : 8 + width], "little")
    shape, fortran, dtype = _npy_header(bytes(body[: min(start, MAX_NPY_HEADER)]))
    if dtype.kind not in "fiub":
        raise InputError(f"expected a .npy array of numbers, got dtype {quoted(str(dtype))}")
    if len(shape) != 2 or not 0 <= min(shape) <= max(shape) < 1 << 40:
        raise InputError(f"expected a .npy array of the shape [T, D], got {quoted(list(shape))}")
    if (size := math.prod(shape) * dtype.itemsize) != len(body) - start:
        raise InputError(
            f"expected the {size} bytes that the .npy header declares, got {len(body) - start}"
        )
    _check_count(shape[0])
    return np.frombuffer(body, dtype, offset=start).reshape(shape, order="F" if fortran else "C")


@lru_cache(maxsize=256)
def _npy_header(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    file, npy = io.BytesIO(header), np.lib.format
    try:
        first = npy.read_magic(file) == (1, 0)
        shape, *rest = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file)
        return tuple(map(int, shape)), *rest  # type: ignore[return-value]
    except Exception:  # The header is Python source, so it can fail as that can.
        raise ForeactError(
            f"expected a .npy file, as numpy.save writes it, got {quoted(header)}",
            code="invalid_npy",
        ) from None


def _loads(text: Body) -> Any:
    if len(text) > 2 * SLICE_BYTES and text.count(b"[") + text.count(b"{") > MAX_CONTAINERS:
        raise too_large(f"expected at most {MAX_CONTAINERS} nested lists and objects, got more")
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        near = error.doc[max(error.pos - 20, 0) : error.pos + 20]
        if text.startswith(np.lib.format.MAGIC_PREFIX):
            message = f"expected JSON, got a .npy file; send it with Content-Type: {NPY}"
        elif re.search("NaN|Infinity", near):
            message = f"expected finite numbers, got NaN or Infinity, near {quoted(near)}"
        else:
            message = f"expected JSON, got an error near {quoted(near)}: {error.msg}"
        raise ForeactError(message, code="invalid_json") from None


def _end_of_rows(body: Body, begin: int) -> int:
    """Rows of numbers hold no quote or brace, so their list closes before the next one."""
    stop = len(body)
    for mark in (b'"', b"}"):
        if (position := body.find(mark, begin, stop)) >= 0:
            stop = position
    return max(body.rfind(b"]", begin, stop), begin)


async def _read_rows(body: Body, begin: int, end: int) -> Floats | None:
    numbers, count, width = bytearray(), 0, 0
    # Later slices start at the comma between two rows, so each is led by an empty row.
    lead = b"[[],"
    while begin < end:
        cut = body.find(b"]", begin + SLICE_BYTES, end) + 1 or end
        _check_other(cut - begin)
        if len(rows := _later_rows(b"".join((lead, memoryview(body)[begin:cut], b"]")))):
            if count and rows.shape[1] != width:
                raise _uneven(width, rows.shape[1])
            count, width = count + len(rows), rows.shape[1]
            _check_count(count)
            numbers += rows.data if width else b""
        begin, lead = cut, b"[[]"
        for _ in range(LOOP_PASSES if begin < end else 0):
            await asyncio.sleep(0)
    return np.frombuffer(numbers, "<f4").reshape(count, width) if count else None


def _later_rows(text: bytes) -> Floats:
    """All rows but the first. Whatever is not plain rows of numbers is left for `matrix`."""
    if sys.version_info < (3, 14):
        with suppress(ValueError, TypeError, RuntimeError):
            rows: Any = _NUMBERS.parse(text)
            numbers = np.frombuffer(rows.as_buffer(of_type="d"))
            _, width, *others = map(len, rows)
            flat = np.count_nonzero(np.frombuffer(text, np.uint8) == ord("[")) == len(rows) + 1
            if flat and set(others) <= {width} and np.abs(numbers).max() <= MAX_MAGNITUDE:
                return numbers.astype("<f4").reshape(-1, width)
    return matrix(_loads(text)[1:])


def _bad_row(row: Any, width: int) -> InputError:
    if not isinstance(row, list):
        return InputError(f"features: expected rows of numbers, got {quoted(row)}")
    if len(row) != width:
        return _uneven(width, len(row))
    value = next(v for v in row if not isinstance(v, int | float) or abs(v) > MAX_MAGNITUDE)
    hint = {str: "; action names go in labels", type(None): "; was it NaN?"}.get(type(value), "")
    return InputError(
        f"features: expected finite numbers within ±{MAX_MAGNITUDE:g}, got {quoted(value)}{hint}"
    )


def _uneven(width: int, other: int) -> InputError:
    return InputError(f"features: expected rows of one width, got {width} numbers and then {other}")


def _check_field_counts(fields: dict[str, Any]) -> None:
    """Validation would report every unknown field, however many."""
    lists = (fields.get("segments"), fields.get("watch"))
    nested = (each for some in lists if isinstance(some, list) for each in some[:MAX_SEGMENTS])
    for value in (fields, fields.get("partial"), *nested):
        if isinstance(value, dict) and len(value) > MAX_FIELDS:
            raise InputError(f"expected a few known fields, got an object with {len(value)}")


def _check_other(size: int) -> None:
    if size > MAX_OTHER_BYTES:
        raise too_large(
            f"expected at most {MAX_OTHER_BYTES} bytes of JSON besides rows of features, got {size}"
        )


def _check_count(frames: int) -> None:
    if frames > MAX_FRAMES:
        raise too_large(f"expected at most {MAX_FRAMES} frames, got more")


def too_large(message: str) -> ForeactError:
    return ForeactError(f"{message}; {SEND_LESS}", code="too_large")
