import socket as sockets
from contextlib import ExitStack, suppress

import psutil
import pytest
from websockets.exceptions import ConnectionClosed

from foreact.server.http import MAX_HEAD_BYTES
from foreact.server.process import CALM_FEW
from tests.server.talk import (
    FEATURES,
    frames,
    http,
    post,
    post_npy,
    problem,
    socket,
    stream,
    variant,
)
from tests.servers import eventually, serving

STREAMS = 20
START = {"type": "start", "model": FEATURES, "fps": 1, "horizon": 5}


@pytest.fixture(scope="module")
def server(bundle, tmp_path_factory):
    far = variant(
        bundle(input="features"), tmp_path_factory.mktemp("far"), name="far", max_horizon=1e7
    )
    limits = {
        "FOREACT_MAX_STREAMS": STREAMS,
        "FOREACT_TRANSFER_SECONDS": 1,
        "FOREACT_MAX_BODY_MB": 1,
    }
    with serving(bundle(input="features"), far, env=limits) as server:
        yield server


@pytest.fixture(autouse=True)
def no_stream_is_left(server):
    yield
    eventually(lambda: server.metric("foreact_open_streams") == 0)
    assert server.metric("foreact_stream_state_bytes") == 0


def admitted(talk, **question):
    reply = talk(START | question)
    if reply["type"] == "error":
        assert (reply["error"]["code"], talk.closed()) == ("busy", (1013, "busy"))
    return reply["type"] == "ready"


def test_three_times_the_streams_are_refused_clearly_and_the_admitted_go_on(server):
    memory = []
    for _ in range(3):
        with ExitStack() as stack:
            talks = [stack.enter_context(socket(server)) for _ in range(3 * STREAMS)]
            talks = list(filter(admitted, talks))
            assert len(talks) == server.metric("foreact_open_streams") == STREAMS
            assert {talk(frames(50))["type"] for talk in talks} == {"prediction"}
            memory.append(psutil.Process(server.process.pid).memory_info().rss)
        eventually(lambda: server.metric("foreact_open_streams") == 0)
    assert memory[-1] - memory[0] < 5 << 20


def test_a_client_that_never_reads_is_dropped_and_harms_no_one(server):
    process = psutil.Process(server.process.pid)
    deaf = sockets.socket()
    deaf.setsockopt(sockets.SOL_SOCKET, sockets.SO_RCVBUF, 1024)
    deaf.connect(("127.0.0.1", server.port))
    large = {"horizon": [1 + step / 20 for step in range(1000)], "output": "at", "top_k": 6}
    with stream(server, model=FEATURES) as other, socket(server, sock=deaf, max_queue=1) as talk:
        talk(START | large)
        memory, answered = process.memory_info().rss, server.metric("foreact_predictions_total")
        # Their replies come to 300 MB.
        with suppress(ConnectionClosed):
            for _ in range(1000):
                talk.send(frames(1))

        def dropped():
            assert other(frames(1))["type"] == "prediction"
            assert process.memory_info().rss - memory < 50 << 20
            return server.metric("foreact_rejections_total", reason="slow_reader")

        eventually(dropped)
        eventually(lambda: server.metric("foreact_open_streams") == 1)
        assert server.metric("foreact_predictions_total") - answered < 500
        talk.socket.close_timeout = 0


def test_a_body_that_stops_arriving_is_given_up(server):
    with sockets.create_connection(("127.0.0.1", server.port), 60) as connection:
        connection.sendall(b"POST /anticipate HTTP/1.1\r\nContent-Length: 9\r\n\r\n{")
        assert connection.recv(100).startswith(b"HTTP/1.1 408")


def test_headers_have_a_limit_and_a_deadline(server):
    for head, answer in ((b"", b""), (b"GET /", b""), (b"GET / HTTP/1.1\r\nA: ", b"HTTP/1.1 400")):
        with sockets.create_connection(("127.0.0.1", server.port), 60) as connection:
            connection.sendall(head.ljust(MAX_HEAD_BYTES + 1 if answer else 0, b"a"))
            with suppress(ConnectionResetError):
                assert connection.recv(12) == answer


def test_a_body_is_limited_even_if_it_declares_no_length(server):
    chunks = (b" " * 65536 for _ in range(17))
    assert problem(http.post(f"{server.url}/anticipate", content=chunks))[:2] == (413, "too_large")
    assert post_npy(server, frames(32_000)).status_code == 200


def test_a_timeline_of_millions_of_steps_is_refused(server):
    status, _, message = problem(post(server, model="far", features=frames(1), horizon=1e7))
    assert (status, "timeline of at most" in message) == (422, True)


def test_streams_are_limited_by_their_state_and_their_silence(bundle):
    options = ["--max-state-mb", 1, "--idle-seconds", 2]
    with serving(bundle(input="features"), options=options) as server, ExitStack() as stack:
        mute, talks = stack.enter_context(socket(server)), []
        # Each question counts for about 140 KB.
        while admitted(talk := stack.enter_context(socket(server)), exclude=["cut"] * 1000):
            talks.append(talk)
        assert 5 <= len(talks) <= 7
        assert server.metric("foreact_stream_state_bytes") <= 1 << 20
        assert {talk.closed() for talk in (mute, *talks)} == {(1012, "idle")}


def test_more_streams_than_one_review_takes_in_are_all_closed_when_idle(bundle):
    options = ["--idle-seconds", 2]
    with serving(bundle(input="features"), options=options) as server, ExitStack() as stack:
        talks = [stack.enter_context(stream(server)) for _ in range(CALM_FEW + 50)]
        assert {talk.closed() for talk in talks} == {(1012, "idle")}
