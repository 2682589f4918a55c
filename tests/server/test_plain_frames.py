"""The short cut for live frames, held to the `websockets` library."""

import pytest
from websockets.frames import Frame, Opcode

from foreact.server.plain_frames import read_plain, text_frame
from tests.server.talk import FEATURES, frames, http, stream

LENGTHS = [2, 125, 126, 127, 65_535]


def read(frame, *, mask=True, edit=bytes):
    return read_plain(memoryview(edit(frame.serialize(mask=mask))))


@pytest.mark.parametrize("length", [0, *LENGTHS, 65_536])
def test_a_reply_is_framed_as_the_library_frames_it(length):
    assert text_frame(b"x" * length) == Frame(Opcode.TEXT, b"x" * length).serialize(mask=False)


@pytest.mark.parametrize("length", LENGTHS)
def test_only_one_whole_masked_message_is_read(length):
    data = b"x" * length
    assert read(Frame(Opcode.TEXT, data)) == (data, True)
    assert read(whole := Frame(Opcode.BINARY, data)) == (data, False)
    assert read(whole, edit=lambda sent: sent[:-1]) is None
    assert read(whole, edit=lambda sent: sent + sent) is None
    assert read(whole, mask=False, edit=lambda sent: sent + bytes(4)) is None
    for other in (Frame(Opcode.BINARY, data, fin=False), Frame(Opcode.PING, data[:100])):
        assert read(other) is None


def test_the_rest_of_a_message_is_never_taken_for_a_new_one(server):
    inner = Frame(Opcode.TEXT, b'{"type": "reset"}').serialize(mask=True)
    content = frames(2).tobytes()[: -len(inner)] + inner
    with stream(server, model=FEATURES) as talk:
        assert talk(frames(2))["frames"] == 2
        # With a mask of zeros, the second packet is a whole frame in its own right.
        head = bytes([0x82, 0x80 + 126, *len(content).to_bytes(2), 0, 0, 0, 0])
        talk.socket.socket.sendall(head + content[: -len(inner)])
        http.get(f"{server.url}/healthz")
        talk.socket.socket.sendall(inner)
        assert talk.reply()["frames"] > 0
