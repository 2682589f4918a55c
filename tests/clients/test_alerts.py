from concurrent.futures import ThreadPoolExecutor

import pytest

from foreact.clients import Client
from foreact.runtime import load
from tests.clients.script import SCRIPTED, WATCH, alerts_of, unbroken
from tests.compare import assert_same
from tests.servers import eventually

ASKED = {"fps": 1, "watch": WATCH}


@pytest.fixture(scope="module")
def model(trained):
    return load(trained)


@pytest.fixture(scope="module")
def expected(model):
    return unbroken(model)


@pytest.fixture
def remote(relay):
    with Client(relay.url) as client:
        yield client.stream(**ASKED, model="scripted")


@pytest.fixture(params=["in process", "remote"])
def stream(request, model):
    return request.getfixturevalue("remote") if request.param == "remote" else model.stream(**ASKED)


def until_raised(expected):
    return next(int(it.observed) for it in expected if ("mix", "raised") in alerts_of([it]))


def test_each_alert_comes_once_when_its_reply_or_the_next_is_lost(relay, remote, expected):
    found = []
    for label, answer in zip(SCRIPTED, expected, strict=True):
        relay.replies_to_lose = bool(answer.alerts)
        found.append(remote.send(labels=[label]))
        if answer.alerts:
            relay.cut()
    assert_same(found, expected)


def test_latest_skips_predictions_but_gives_each_alert_once(stream, expected):
    found = []
    for count, label in enumerate(SCRIPTED, 1):
        stream.push(labels=[label])
        assert stream.latest(max_age=0) is None
        if count % 17 == 0:
            found += [stream.latest(), stream.latest()]
    eventually(lambda: found.append(it := stream.latest()) or (it and it.observed == len(SCRIPTED)))
    assert alerts_of(found) == alerts_of(expected)
    assert stream.latest().alerts == []


def test_an_alert_that_waited_counts_down_from_the_prediction_that_brings_it(model, expected):
    stream, count = model.stream(**ASKED), until_raised(expected)
    for label in SCRIPTED[: count + 2]:
        stream.push(labels=[label])
    late, prompt = (
        next(alert for alert in it.alerts if alert.name == "mix")
        for it in (stream.latest(), expected[count - 1])
    )
    assert late.seconds[1] == pytest.approx(prompt.seconds[1] - 2)


def test_alerts_that_fell_into_an_outage_come_after_it(relay, server, remote, expected):
    relay.server = None
    relay.cut()
    for label in SCRIPTED[:-1]:
        remote.push(labels=[label])
    relay.server = server
    assert alerts_of([remote.send(labels=SCRIPTED[-1:])]) == alerts_of(expected)


def test_a_follower_gets_the_alerts_that_fell_into_its_outage(relay, server, client, expected):
    with Client(relay.url) as other, ThreadPoolExecutor(1) as pool:
        predictions, stream = (
            other.follow("cell"),
            client.stream(**ASKED, model="scripted", stream="cell"),
        )
        first = pool.submit(next, predictions)
        eventually(lambda: server.metric("foreact_followers"))
        stream.send(labels=SCRIPTED[:1])
        found = [first.result()]
        relay.server = None
        relay.cut()
        for label in SCRIPTED[1:]:
            stream.send(labels=[label])
        relay.server = server
        found += [next(predictions) for it in expected[1:] if it.alerts]
    assert alerts_of(found) == alerts_of(expected)


def test_a_watch_stays_raised_over_a_query_and_not_over_a_reset(stream, expected):
    seen = SCRIPTED[: until_raised(expected)]
    assert ("mix", "raised") in alerts_of([stream.send(labels=seen)])
    assert stream.query(watch=WATCH, output="next").alerts == []
    stream.reset()
    assert ("mix", "raised") in alerts_of([stream.send(labels=seen)])


def test_a_long_gap_cancels_what_was_raised(stream, expected):
    count = until_raised(expected)
    stream.send(labels=SCRIPTED[:count], times=range(count))
    after = stream.send(labels=SCRIPTED[:1], times=[1000])
    assert after.new_activity
    assert ("mix", "cancelled") in alerts_of([after])


@pytest.mark.parametrize("call", ["send", "push"])
@pytest.mark.parametrize(("wild", "jump"), [([1], 9), ([12], 20), ([12], 3600), ([12, 13], 3600)])
def test_wild_times_cost_none_of_the_context(stream, model, call, wild, jump):
    labels = SCRIPTED[: wild[-1] + 4]
    for count, label in enumerate(labels):
        getattr(stream, call)(labels=[label], times=[count + jump * (count in wild)])
    found, expected = stream.query(horizon=30), model.anticipate(labels=labels, fps=1, horizon=30)
    assert_same((found.observed, found.timeline), (expected.observed, expected.timeline))
    stream.reset()
    assert stream.send(labels=labels[:1], times=[0]).observed == 1
