import json
import socket as sockets
from contextlib import ExitStack

import pytest

from foreact.server import recent_alerts
from tests.brokers import brokering, subscribed
from tests.server.talk import FEATURES, LABELS, following, frames, http, listed, problem, stream
from tests.servers import eventually, free_port, serving

AWKWARD = "line 3/#+%\n?"


def labels(*names):
    return {"type": "frames", "labels": names}


def spans(past):
    return [tuple(segment.values()) for segment in past["segments"]]


def test_a_follower_gets_each_prediction_as_its_sender_did_over_a_reconnect(server):
    with following(server, AWKWARD) as events, stream(server, model=LABELS):
        replies = []
        for _ in range(2):
            with stream(server, model=LABELS, stream=AWKWARD) as talk:
                replies += [talk(labels("take")), talk(labels("cut", "cut"))]
                assert listed(server) == [{"stream": AWKWARD, "model": LABELS, "observed": 3}]
        assert [events.next() for _ in replies] == [(None, reply) for reply in replies]
    eventually(lambda: not listed(server) and not server.metric("foreact_followers"))


def test_a_late_follower_gets_the_past_and_hears_of_a_reset_and_the_end(server):
    with ExitStack() as sending:
        talk = sending.enter_context(stream(server, model=LABELS, stream="late", fps=2))
        talk(labels(*["take"] * 4, *["cut"] * 6))
        reply = talk(labels("cut", "mix"))
        with following(server, "late", past=True) as events:
            past = events.until("past")
            assert spans(past) == [("take", 0, 2), ("cut", 2, 5), ("mix", 5, 6)]
            assert (past["prediction"], past["question"]) == (reply, {"horizon": 5})
            talk(type="reset", activity="second")
            name, past = events.next()
            assert (name, past["segments"], past["activity"]) == ("past", [], "second")
            sending.close()
            assert events.next() == ("closed", {})


def test_a_feature_streams_past_is_what_the_model_recognised(server):
    with stream(server, model=FEATURES, stream="seen") as talk:
        seen = [talk(frames(1, seed) * 9)["current"]["action"] for seed in range(8)]
        with following(server, "seen", past=True) as events:
            past = spans(events.until("past"))
    assert [action for action, start, end in past for _ in range(int(end - start))] == seen


def test_of_two_streams_with_one_id_the_newest_is_followed(server):
    with following(server, "twin") as events, stream(server, model=LABELS, stream="twin") as old:
        with stream(server, model=LABELS, stream="twin") as new:
            old(labels("take"))
            first = new(labels("cut"))
        eventually(lambda: server.metric("foreact_open_streams") == 1)
        second = old(labels("take"))
        assert [events.next()[1] for _ in range(2)] == [first, second]


def test_a_follower_that_falls_behind_skips_predictions_but_no_alert(server):
    large = {"horizon": [1 + step / 20 for step in range(600)], "output": "at", "top_k": 6}
    large["watch"] = [{"name": "knife", "actions": ["cut"], "lead": 4, "threshold": 1e-6}]
    slow = sockets.socket()
    slow.setsockopt(sockets.SOL_SOCKET, sockets.SO_RCVBUF, 16384)
    with slow, stream(server, model=LABELS, stream="fast", **large) as talk:
        slow.connect(("127.0.0.1", server.port))
        slow.sendall(b"GET /streams/fast/events HTTP/1.1\r\nHost: localhost\r\n\r\n")
        eventually(lambda: server.metric("foreact_followers") == 1)
        replies = [talk(labels("cut" if step == 50 else "take")) for step in range(60)]
        lines = (line for line in slow.makefile("rb") if line.startswith(b"data: "))
        got = [json.loads(next(lines)[6:])]
        while got[-1] != replies[-1]:
            got.append(json.loads(next(lines)[6:]))
    assert got == [reply for reply in replies if reply in got]
    assert [reply["frames"] for reply in got if reply["alerts"]] == [1, 51, 52]
    assert len(got) < 50


def test_followers_have_a_limit_and_a_drain_ends_them(bundle):
    options = ["--max-followers", 1]
    with serving(bundle(), options=options) as server, following(server, "a") as events:
        assert problem(http.get(f"{server.url}/streams/b/events"))[:2] == (503, "busy")
        assert problem(http.get(f"{server.url}/streams/{'b' * 129}/events"))[0] == 422
        server.process.terminate()
        assert events.next() is None
        assert server.process.wait(60) == 0


@pytest.fixture(scope="module")
def replicas(bundle):
    """Two replicas whose broker is not there yet."""
    port = free_port()
    options = ["--mqtt", f"mqtt://127.0.0.1:{port}"]
    with serving(bundle(), options=options) as one, serving(bundle(), options=options) as other:
        yield one, other, port


def test_any_replica_shows_any_stream_once_the_broker_is_up(replicas):
    one, other, port = replicas
    with stream(one, stream=AWKWARD) as talk, ExitStack() as stack:
        assert talk(labels("take", "take"))["type"] == "prediction"
        assert one.metric("foreact_broker_disconnected") == 1
        with brokering(port), subscribed(port, "foreact/+/prediction") as (_, heard):
            assert eventually(lambda: listed(other)) == listed(one)
            far, near = (
                stack.enter_context(following(each, AWKWARD, past=True)) for each in (other, one)
            )
            assert spans(far.until("past")) == [("take", 0, 2)]
            replies = [talk(labels("cut")) for _ in range(3)]
            assert [far.until(None) for _ in replies] == replies
            eventually(lambda: len(heard) == 3)
        replies.append(talk(labels("mix")))
        assert [near.until(None) for _ in replies] == replies
    eventually(lambda: not listed(other))


def test_a_follower_that_comes_back_to_any_replica_gets_the_alerts_that_it_missed(replicas):
    one, other, port = replicas
    watch = [{"name": "knife", "actions": ["cut"], "lead": 4, "threshold": 1e-6}]
    with brokering(port), stream(one, stream="away", watch=watch) as talk:
        eventually(lambda: listed(other) and not one.metric("foreact_broker_disconnected"))
        with following(one, "away") as events:
            first = talk(labels("take"))
            assert first["alerts"] and events.until(None) == first
        missed = [talk(labels(name)) for name in ("take", "cut", "cut", "take")]
        expected = [reply for reply in missed if reply["alerts"]]
        assert len(expected) == 2
        for replica in (one, other):
            with following(replica, "away", {"Last-Event-ID": events.last_id}) as again:
                expected += [talk(labels("cut")), talk(labels("take"))]
                assert [again.until(None) for _ in expected] == expected


def test_recent_alerts_are_bounded_in_size_and_expire_on_a_quiet_server_too(monkeypatch):
    recent, reply = recent_alerts.RecentAlerts(), bytes(recent_alerts.KEPT_BYTES // 3)
    for number, name in enumerate("abab", 1):
        recent.add(name, number, reply)
    assert (recent.after("a", 0), recent.after("b", 0)) == ([(3, reply)], [(4, reply)])
    monkeypatch.setattr(recent_alerts, "KEPT_SECONDS", -1)
    assert not recent.after("a", 0)
