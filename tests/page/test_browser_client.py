import numpy as np

from foreact.runtime import load
from tests.compare import assert_same
from tests.relay import relaying

FRAMES = np.random.default_rng(0).random((400, 8), np.float32)
OPEN = """async (fields) => {
    window.foreact = await import("/static/foreact.js");
    window.stream = new foreact.Stream(fields);
}"""
SEND = """async (features) => {
    const { type, frames, ...prediction } = (await stream.send({ features })) ?? {};
    return type ? prediction : null;
}"""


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
