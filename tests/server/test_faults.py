"""A back end that is slow, hangs, crashes or overflows. While it hangs, a batch is staged."""

import socket as sockets
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import numpy as np
import orjson
import pytest

from tests.compare import assert_same
from tests.server.faulty import CRASH, HANG, OVERFLOW
from tests.server.talk import AT, frames, http, post, problem, socket, stream
from tests.servers import eventually

QUEUE = 20


@pytest.fixture(scope="module")
def server(serving_faulty):
    with serving_faulty("--stall-seconds", "0.5", "--max-queue", QUEUE) as server:
        yield server


def marked(mark, count=1):
    return np.full((count, 8), mark, np.float32)


@contextmanager
def hung(server):
    with stream(server) as blocker:
        with server.hanging(lambda: blocker.send(marked(HANG))):
            yield blocker
        assert blocker.reply()["type"] == "prediction"


def queued(server, count):
    eventually(lambda: server.metric("foreact_queue_depth") == count + 1)


def test_health_fails_while_inference_hangs_and_pings_go_on(server):
    with hung(server) as blocker:
        eventually(lambda: http.get(f"{server.url}/healthz").status_code == 503)
        assert problem(http.get(f"{server.url}/readyz"))[:2] == (503, "stalled")
        assert blocker.socket.ping().wait(60)
    assert http.get(f"{server.url}/healthz").status_code == 200


@pytest.mark.parametrize(("mark", "code"), [(CRASH, "internal"), (OVERFLOW, "not_finite")])
def test_one_bad_job_spares_its_batch_and_its_own_stream(server, local, mark, code):
    rows = [frames(2, seed) for seed in range(4)]
    with ExitStack() as stack:
        talks = [stack.enter_context(stream(server, **AT)) for _ in rows]
        for talk, own in zip(talks, rows, strict=True):
            talk(own[:1])
        batched = server.metric("foreact_batch_size_sum"), server.metric("foreact_batch_size_count")
        with hung(server):
            talks[0].send(marked(mark))
            for talk, own in zip(talks[1:], rows[1:], strict=True):
                talk.send(own[1:])
            queued(server, 4)
        refusal, *replies = (talk.reply() for talk in talks)
        # The job that hung, and then these four together.
        assert server.metric("foreact_batch_size_sum") - batched[0] == 5
        assert server.metric("foreact_batch_size_count") - batched[1] == 2
        assert (refusal["error"]["code"], refusal["frames"]) == (code, 1)
        replies.insert(0, talks[0](rows[0][1:]))
    for reply, own in zip(replies, rows, strict=True):
        assert_same(reply, local.anticipate(own, fps=1, **AT))


def test_the_work_of_clients_that_left_is_skipped(server):
    body = orjson.dumps({"features": frames(9).tolist(), "fps": 1, "horizon": 5})
    head = b"POST /anticipate HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % len(body)
    ran = server.metric("foreact_batch_size_sum", lane="bulk")
    with hung(server):
        eventually(lambda: http.get(f"{server.url}/healthz").status_code == 503)
        with ExitStack() as stack:
            for _ in range(QUEUE):
                address = "127.0.0.1", server.port
                stack.enter_context(sockets.create_connection(address)).sendall(head + body)
            queued(server, QUEUE)
        eventually(lambda: server.metric("foreact_rejections_total", reason="departed") == QUEUE)
    eventually(lambda: server.metric("foreact_queue_depth") == 0)
    assert server.metric("foreact_batch_size_sum", lane="bulk") == ran


def test_three_times_the_queue_is_refused_clearly_and_the_rest_answered(server):
    with ThreadPoolExecutor(3 * QUEUE) as pool:
        with hung(server):
            sent = [pool.submit(post, server, features=frames(9)) for _ in range(3 * QUEUE)]
            eventually(lambda: sum(request.done() for request in sent) == 2 * QUEUE)
            queued(server, QUEUE)
        responses = [request.result() for request in sent]
    refused = [response for response in responses if response.status_code != 200]
    assert len(refused) == 2 * QUEUE
    assert {problem(response)[:2] for response in refused} == {(503, "busy")}
    assert {response.headers["retry-after"] for response in refused} == {"1"}
    assert post(server, features=frames(9)).status_code == 200


def test_new_streams_are_refused_while_open_ones_are_behind(server):
    def refused():
        with socket(server) as talk:
            return talk(type="start", fps=1, horizon=5)["type"] == "error" and talk.closed()

    with stream(server) as behind:
        with hung(server):
            behind.send(frames(1))
            assert eventually(refused) == (1013, "busy")
        assert behind.reply()["type"] == "prediction"
    assert not refused()


def test_requests_that_are_behind_keep_out_more_requests_but_no_stream(server):
    def busy():
        return problem(post(server, features=frames(1), horizon=0))[0] == 503

    with ThreadPoolExecutor(1) as pool:
        with hung(server):
            behind = pool.submit(post, server, features=frames(1))
            queued(server, 1)
            eventually(busy)
            with stream(server):
                pass
        assert behind.result().status_code == 200
    assert not busy()


def test_sigterm_answers_what_was_accepted_and_refuses_the_rest(serving_faulty):
    with serving_faulty() as server, ThreadPoolExecutor(1) as pool:
        with stream(server) as idle, stream(server) as busy:
            with server.hanging(lambda: busy.send(marked(HANG))):
                accepted = pool.submit(post, server, features=frames(9))
                queued(server, 1)
                server.process.terminate()
                assert idle.closed() == (1012, "draining")
                assert problem(http.get(f"{server.url}/readyz"))[:2] == (503, "draining")
                assert http.get(f"{server.url}/healthz").status_code == 200
                assert problem(post(server, features=frames(1)))[:2] == (503, "draining")
                with socket(server) as late:
                    assert late.closed() == (1012, "draining")
            assert busy.reply()["type"] == "prediction"
            assert busy.closed() == (1012, "draining")
        assert accepted.result().status_code == 200
        assert server.process.wait(60) == 0


def test_a_drain_ends_at_its_deadline_though_inference_hangs(serving_faulty):
    with (
        serving_faulty("--drain-seconds", "0.2") as server,
        stream(server) as busy,
        server.hanging(lambda: busy.send(marked(HANG))),
    ):
        server.process.terminate()
        assert busy.closed()[0] == 1012
        assert server.process.wait(60) == 1
