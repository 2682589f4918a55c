"""`foreact bridge` and two replicas, around a real Mosquitto."""

import json
import subprocess
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from foreact.core.mqtt import topic
from foreact.runtime import load
from tests.brokers import brokering, subscribed
from tests.clients.script import SCRIPTED, WATCH, alerts_of, unbroken
from tests.compare import assert_same
from tests.relay import relaying
from tests.servers import FOREACT, eventually, serving


@pytest.fixture(scope="module")
def site(trained):
    with ExitStack() as stack:
        port = stack.enter_context(brokering())
        options = ["--mqtt", f"mqtt://127.0.0.1:{port}"]
        replicas = [stack.enter_context(serving(trained, options=options)) for _ in range(2)]
        relay = stack.enter_context(relaying(replicas[0]))
        client, heard = stack.enter_context(subscribed(port, "foreact/#"))
        bridges = []

        def send(stream, message):
            payload = message if isinstance(message, bytes) else json.dumps(message)
            client.publish(topic(stream, "frames"), payload, qos=1)

        def on(stream, leaf):
            return [json.loads(data or "[]") for name, data in heard if name == topic(stream, leaf)]

        def start_bridge():
            bridges.append(subprocess.Popen([*FOREACT, "bridge", *options, "--url", relay.url]))
            stack.callback(bridges[-1].kill)
            probe = f"probe{len(bridges)}"
            eventually(
                lambda: send(probe, {"labels": ["cut"], "fps": 1}) or on(probe, "prediction")
            )

        start_bridge()
        yield SimpleNamespace(
            send=send, on=on, replicas=replicas, relay=relay, bridges=bridges, start=start_bridge
        )
        bridges[-1].terminate()
        assert bridges[-1].wait(60) == 0


def test_a_subscriber_gets_each_alert_once_though_a_replica_is_killed(site, trained):
    name, expected = "hall/#1+", unbroken(load(trained))
    for count, (label, answer) in enumerate(zip(SCRIPTED, expected, strict=True)):
        raising = ("mix", "raised") in alerts_of([answer]) and site.relay.server is site.replicas[0]
        if raising:
            # The worst moment: the broker has the alert, and the bridge never hears of it.
            eventually(lambda count=count: len(site.on(name, "prediction")) == count)
            site.relay.silent, site.relay.server = True, site.replicas[1]
            before = len(site.on(name, "alerts"))
        site.send(name, {"labels": [label], "times": [1.8e9 + count], "fps": 1, "watch": WATCH})
        if raising:
            eventually(lambda before=before: len(site.on(name, "alerts")) > before)
            site.replicas[0].process.kill()

    eventually(lambda: site.on(name, "prediction")[-1]["observed"] == len(SCRIPTED))
    site.send(name, {"labels": ["serve"], "times": [1.8e9 + len(SCRIPTED)]})
    eventually(lambda: site.on(name, "prediction")[-1]["observed"] > len(SCRIPTED))
    alerts = [alert for message in site.on(name, "alerts") for alert in message["alerts"]]
    assert [(alert["name"], alert["state"]) for alert in alerts] == alerts_of(expected)
    assert site.replicas[0].process.poll() is not None
    assert not site.on(name, "error")


@pytest.mark.parametrize("end", ["terminate", "kill"])
def test_a_restarted_bridge_ends_a_raised_watch_and_does_not_raise_it_again(site, trained, end):
    raising = next(it for it in unbroken(load(trained)) if ("mix", "raised") in alerts_of([it]))
    seen = SCRIPTED[: int(raising.observed)]

    def states_after(labels):
        before = len(site.on(end, "prediction"))
        site.send(end, {"labels": labels, "fps": 1, "watch": WATCH[1:2]})
        eventually(lambda: len(site.on(end, "prediction")) > before)
        return [alert["state"] for alert in site.on(end, "prediction")[-1]["alerts"]]

    assert states_after(seen) == ["raised"]
    eventually(lambda: site.on(end, "raised") == [["mix"]])
    getattr(site.bridges[-1], end)()
    site.bridges[-1].wait(60)
    site.start()
    assert states_after(seen) == []
    assert states_after(["mix"]) == ["began"]
    eventually(lambda: site.on(end, "raised") == [["mix"], []])


def test_a_bad_message_gets_an_error_and_its_stream_goes_on(site, trained):
    wrong = [
        (b"\xff{", "expected JSON"),
        (["cut"], "expected an object"),
        ({"labels": ["cutt"], "times": 1}, "did you mean 'cut'"),
        ({"features": [[1, 2]], "times": 1}, "5 numbers, got 2"),
        ({"labels": ["cut"]}, "times"),
        ({"labels": ["cut"], "times": [1, 2]}, "one a frame"),
        ({"label": "cut", "times": 1}, "unknown field 'label'"),
        ({"labels": ["cut"], "times": 1, "horizon": 999}, "max_horizon"),
        ({"labels": ["cut"], "times": 1, "model": "nope"}, "nope"),
        ({"labels": ["cut"] * 9000, "times": list(range(0, 180_000, 20))}, "at most 10000 s"),
    ]
    site.send("cell", {"labels": ["take"], "times": [0], "fps": 1})
    for message, _ in wrong:
        site.send("cell", message)
    site.send("cell", {"features": [[0, 0, 1, 0, 0]], "times": 1, "reset": True})
    site.send("cell", {"labels": ["mix"], "times": 0, "output": "next"})

    eventually(lambda: len(site.on("cell", "prediction")) == 3)
    eventually(lambda: len(site.on("cell", "error")) == len(wrong))
    for error, (_, cause) in zip(site.on("cell", "error"), wrong, strict=True):
        assert cause in error["error"]["message"]
    model = load(trained)
    expected = [
        model.anticipate(labels=["take", "cut"], fps=1, horizon=30),
        model.anticipate(labels=["mix"], fps=1, output="next"),
    ]
    assert_same(site.on("cell", "prediction")[1:], expected)
