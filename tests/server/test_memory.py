"""What the server holds of messages on their way."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest
from websockets.exceptions import ConnectionClosed

from foreact.core.protocol import MAX_MESSAGE_BYTES
from tests.server.talk import frames, socket, stream
from tests.servers import eventually, serving

MB = 1 << 20
# With a mask of zeros, a frame's content is sent as it is.
LARGEST = b"\x82\xff" + MAX_MESSAGE_BYTES.to_bytes(8) + bytes(4 + MAX_MESSAGE_BYTES)
NO_SHARED_ROOM = """
from foreact.server import websocket
websocket.SHARED_BYTES = 0
import foreact.cli.__main__
"""


def peak_memory(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) << 10


@pytest.fixture(scope="module")
def server(bundle):
    options = ["--max-state-mb", 16, "--transfer-seconds", 300]
    with serving(bundle(input="features"), options=options) as server:
        server.memory = lambda: psutil.Process(server.process.pid).memory_info().rss
        yield server


def test_idle_streams_keep_nothing_of_their_last_message(server):
    before = server.memory()
    with ExitStack() as stack:
        for _ in range(20):
            talk = stack.enter_context(stream(server))
            talk.socket.socket.sendall(LARGEST)
            assert talk.reply()["type"] == "prediction"
        assert server.memory() - before < 60 * MB


def test_connections_that_are_cut_leave_nothing_behind(server):
    before = server.memory()
    for _ in range(20):
        with stream(server) as talk:
            talk.socket.socket.sendall(LARGEST[:-1])
            talk.socket.close_socket()
    eventually(lambda: server.metric("foreact_open_streams") == 0)
    assert server.memory() - before < 60 * MB


def test_large_messages_at_once_take_turns_and_live_frames_pass_them(server):
    count, before = 45, server.memory()
    with ExitStack() as stack, ThreadPoolExecutor(count) as pool:
        live, *talks = (stack.enter_context(stream(server)) for _ in range(count + 1))
        sending = [pool.submit(talk.socket.socket.sendall, LARGEST[:-1]) for talk in talks]
        eventually(lambda: server.metric("foreact_message_bytes") > 128 * MB)
        eventually(lambda: sum(each.done() for each in sending) >= 8)
        assert live(frames(1))["type"] == "prediction"

        peak = server.memory()
        for each, talk in zip(sending, talks, strict=True):
            each.add_done_callback(lambda _, talk=talk: talk.socket.socket.sendall(b"\0"))
        for talk in talks:
            assert talk.reply()["type"] == "prediction"
            peak = max(peak, server.memory())
            assert server.metric("foreact_message_bytes") < 200 * MB
    assert peak - before < 300 * MB
    eventually(lambda: server.metric("foreact_message_bytes") == 0)
    eventually(lambda: server.memory() - before < 30 * MB)


def test_clients_that_vanish_in_a_large_message_do_not_each_wait_for_a_turn(bundle):
    # With no shared room, a hundred clients fill the server as thousands otherwise do.
    command = (sys.executable, "-P", "-c", NO_SHARED_ROOM)
    started = serving(bundle(input="features"), options=["--transfer-seconds", 3], command=command)
    with started as server, ExitStack() as stack:
        live, *gone = (stack.enter_context(stream(server)) for _ in range(101))
        for talk in gone:
            talk.socket.socket.sendall(LARGEST[:40_000])
        assert live(frames(2000))["type"] == "prediction"
        eventually(lambda: server.metric("foreact_open_streams") == 1)
        assert server.metric("foreact_rejections_total", reason="busy") > 30
        assert server.metric("foreact_message_bytes") == 0


def test_long_lists_of_labels_wait_as_text(bundle):
    message = json.dumps({"type": "frames", "labels": ["cut"] * 290_000})
    with serving(bundle()) as server, ExitStack() as stack:
        talks = [stack.enter_context(stream(server)) for _ in range(16)]
        before = peak_memory(server)
        for talk in talks:
            talk.send(message)
        assert {talk.reply()["frames"] for talk in talks} == {290_000}
        assert peak_memory(server) - before < 180 * MB


def test_large_questions_count_as_state(server):
    question = {"type": "query", "horizon": 5, "exclude": ["cut"] * 40_000}
    with ExitStack() as stack:
        talks = [stack.enter_context(stream(server)) for _ in range(4)]
        replies = [talk(frames(1)) and talk(question) for talk in talks]
    assert replies[0]["type"] == "prediction"
    assert replies[-1]["error"]["code"] == "busy"
    eventually(lambda: server.metric("foreact_stream_state_bytes") == 0)


def test_a_message_may_come_in_fragments_with_pings_between(server):
    text = json.dumps({"type": "start", "fps": 1, "horizon": 5})
    with socket(server) as talk:

        def fragments():
            yield text[:9]
            talk.socket.socket.sendall(b"\x89\x80" + bytes(4))
            yield ""
            yield text[9:]

        talk.socket.send(fragments())
        assert talk.reply()["type"] == "ready"
        talk.socket.send([frames(1).tobytes()[:5], frames(1).tobytes()[5:]])
        assert talk.reply()["frames"] == 1


def test_messages_sent_just_before_a_proper_close_are_taken(server):
    before = server.metric("foreact_predictions_total")
    frame = b"\x82\xa0" + bytes(4 + 32)
    with stream(server) as talk, suppress(ConnectionClosed):
        talk.socket.socket.sendall(5 * frame + b"\x88\x80" + bytes(4))
        talk.reply()
    eventually(lambda: server.metric("foreact_predictions_total") == before + 5)
