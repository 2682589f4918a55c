import numpy as np

from foreact.core.store.publishing import publish, rollback
from foreact.runtime import load
from tests.compare import assert_same
from tests.page.screen import EXAMPLE
from tests.pages import blocks
from tests.relay import relaying
from tests.reshaped import reshaped
from tests.server.talk import post
from tests.servers import eventually

FRAMES = np.random.default_rng(0).random((400, 8), np.float32)
OPEN = """async (fields) => {
    window.foreact = await import("/static/foreact.js");
    window.stream = new foreact.Stream(fields);
}"""
SEND = """async (features) => {
    const { type, frames, ...prediction } = (await stream.send({ features })) ?? {};
    return type ? prediction : null;
}"""
SEND_EACH = "(labels) => Promise.all(labels.map((label) => stream.send({ labels: [label] })))"


def test_a_resumed_stream_answers_like_an_unbroken_one(visit, server, bundle):
    model = load(bundle("anticipatr", input="features"))
    asked = {"fps": 2.5, "offset": 7, "horizon": 20}
    local = model.stream(**asked)
    with relaying(server) as relay:
        page = visit(f"{relay.url}/static/example.txt", tolerating=["status of 404"])
        page.evaluate(OPEN, {**asked, "model": model.info.name})
        for turn, chunk in enumerate(np.split(FRAMES, np.cumsum([1, 1, 12] * 28))):
            if turn % 20 == 3:
                relay.cut()
            if turn % 20 == 11:
                relay.replies_to_lose = 1
            if turn == 40:
                page.evaluate("stream.query({ horizon: [3, 9], output: 'at' })")
                local.query(horizon=[3, 9], output="at")
            if turn == 41:
                standing = page.evaluate("stream.query().then((answer) => answer.at)")
                assert [moment["horizon"] for moment in standing] == [3, 9]
            assert_same(page.evaluate(SEND, chunk.tolist()), local.send(chunk))
        assert relay.connections > 9


def test_a_mistake_names_its_cause_and_the_stream_goes_on(visit, server):
    page = visit(f"{server.url}/static/example.txt", tolerating=["status of 404"])
    asked = {"model": "tos-online-labels", "fps": 1, "horizon": 5}
    page.evaluate(OPEN, asked)
    unknown = page.evaluate("stream.send({ labels: ['cutt'] }).catch((error) => error.code)")
    narrow = page.evaluate("stream.send({ features: [[1, 2]] }).catch((error) => error.message)")
    sent = page.evaluate(
        "stream.send({ labels: ['mix'] }), stream.reset(), stream.send({ labels: ['cut'] })"
    )
    window = page.evaluate("(asked) => foreact.anticipate({ ...asked, labels: ['cut'] })", asked)
    assert unknown == "unknown_action"
    assert narrow == "expected frames of 5 numbers, got 2"
    assert_same(sent["timeline"], window["timeline"])
    assert sent["observed"] == 1


def test_each_alert_comes_once_though_calls_overlap_and_replies_are_lost(visit, server):
    watch = [
        {"name": name, "actions": [name], "lead": 8, "threshold": 0.1} for name in set(EXAMPLE)
    ]
    local = load("breakfast-tos").stream(fps=1, watch=watch)
    expected = [local.send(labels=[label]) for label in EXAMPLE]
    with relaying(server) as relay:
        page = visit(f"{relay.url}/static/example.txt", tolerating=["status of 404"])
        page.evaluate(OPEN, {"model": "breakfast-tos", "fps": 1, "watch": watch})
        found = []
        for begin in range(0, len(EXAMPLE), 7):
            relay.replies_to_lose = 1
            found += page.evaluate(SEND_EACH, EXAMPLE[begin : begin + 7])
        assert relay.connections > 18
    assert_same(found, expected)
    assert {"raised", "began"} <= {alert.state for it in expected for alert in it.alerts}


def test_the_manuals_example_runs(visit, server):
    page, printed = visit(f"{server.url}/static/example.txt", tolerating=["status of 404"]), []
    page.on("console", lambda message: message.type == "log" and printed.append(message.text))
    (example,) = blocks("docs/page.md", "js")
    page.route("**/example.js", lambda it: it.fulfill(body=example, content_type="text/javascript"))
    page.evaluate("import('/example.js')")
    answer = load("breakfast-tos").anticipate(
        labels=["SIL", "pour_oil", "crack_egg"], fps=1, output="next"
    )
    assert printed[2].startswith(answer.next.actions[0].action)


def test_scores_and_new_labels_outlive_a_publish_and_a_rollback(
    visit, server, bundle, pytestconfig
):
    def serves(manifest):
        eventually(
            lambda: (
                post(server, model="cook", labels=["cut"]).json().get("version") == manifest.version
            )
        )
        relay.cut()
        return load(server.models / "cook" / manifest.version, name="cook")

    def assert_answers(frame, model, features):
        expected = model.anticipate(features, fps=1, horizon=9)
        assert_same(page.evaluate("(frame) => stream.send(frame)", frame), expected)

    five, six = np.eye(5), np.eye(6)
    with relaying(server) as relay:
        old = serves(publish(bundle(), server.models, "cook"))
        page = visit(f"{relay.url}/static/example.txt", tolerating=["status of 404"])
        page.evaluate(OPEN, {"model": "cook", "fps": 1, "horizon": 9})
        assert_answers({"features": [five[1].tolist()]}, old, five[[1]])
        new = serves(publish(reshaped(pytestconfig, "wider"), server.models, "cook"))
        assert_answers({"features": [five[2].tolist()]}, new, six[[1, 2]])
        assert_answers({"labels": ["wash"]}, new, six[[1, 2, 5]])
        assert_answers({"features": [six[3].tolist()]}, new, six[[1, 2, 5, 3]])
        serves(rollback(server.models, "cook"))
        assert_answers({"labels": ["cut"]}, old, six[[1, 2, 5, 3, 2], :5])
