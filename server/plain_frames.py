"""The WebSocket frames of a live stream: one short, whole message each.

The `websockets` library frames everything else. For these, its general parser would cost a tenth of
a prediction.
"""

from struct import Struct

from websockets.frames import Frame, Opcode, apply_mask  # type: ignore[attr-defined]

# RFC 6455, section 5.2. The first byte says "final", and of which type.
_TEXT, _BINARY = 0x81, 0x82
_MASKED = 0x80
_TWO_BYTES = 126
"""In place of a length, when the next two bytes hold it."""
_SHORT_HEAD, _LONG_HEAD = Struct("!BB"), Struct("!BBH")


def read_plain(data: memoryview) -> tuple[bytes, bool] | None:
    """The message and whether it is text, if `data` is just one such frame from a client."""
    if len(data) < 8:
        return None
    kind, length, longer = _LONG_HEAD.unpack_from(data)
    begin, length = (8, longer) if length == _MASKED + _TWO_BYTES else (6, length - _MASKED)
    is_whole = len(data) == begin + length and (begin == 8 or 0 <= length < _TWO_BYTES)
    if not is_whole or kind not in (_TEXT, _BINARY):
        return None
    return apply_mask(data[begin:], bytes(data[begin - 4 : begin])), kind == _TEXT


def text_frame(text: bytes) -> bytes:
    if (length := len(text)) < _TWO_BYTES:
        return _SHORT_HEAD.pack(_TEXT, length) + text
    if length < 1 << 16:
        return _LONG_HEAD.pack(_TEXT, _TWO_BYTES, length) + text
    return Frame(Opcode.TEXT, text).serialize(mask=False)
