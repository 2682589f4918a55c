import asyncio

import numpy as np
import pytest

from foreact.clients import AsyncClient, Client, InputError, RefusedError, UnavailableError
from foreact.core.readers import read_dataset
from foreact.core.store.publishing import publish, rollback
from foreact.runtime import load
from tests.compare import assert_same
from tests.relay import relaying
from tests.reshaped import reshaped
from tests.server.talk import variant
from tests.servers import eventually, serving

ASKED = {"fps": 2.5, "horizon": 20}
FRAMES = np.random.default_rng(0).random((400, 8), np.float32)


@pytest.fixture
def model(models):
    return models["features"]


def test_a_resumed_stream_answers_like_an_unbroken_one(relay, model):
    random, local = np.random.default_rng(0), model.stream(**ASKED)
    with Client(relay.url) as client, client.stream(**ASKED, model=model.info.name) as stream:
        for turn, chunk in enumerate(np.array_split(FRAMES, 130)):
            if turn % 20 == 3:
                relay.cut()
            if turn % 20 == 13:
                relay.replies_to_lose = int(random.integers(1, 3))
            if turn == 60:
                assert_same(*(it.query(horizon=[3, 9], output="at") for it in (stream, local)))
            if turn == 102:
                stream.reset()
                local.reset()
            assert_same(stream.send(chunk), local.send(chunk))
    assert relay.connections > 13


def test_a_reset_keeps_the_streams_place_on_its_replica(relay, model):
    with Client(relay.url) as client, client.stream(**ASKED, model=model.info.name) as stream:
        connections = relay.connections
        for frames in np.split(FRAMES, 4):
            assert_same(stream.send(frames).timeline, model.anticipate(frames, **ASKED).timeline)
            stream.reset()
    assert relay.connections == connections


def test_a_replay_is_no_longer_than_the_context_and_is_not_answered(relay, server, model):
    with Client(relay.url) as client, client.stream(**ASKED, model=model.info.name) as stream:
        stream.send(np.tile(FRAMES, (20, 1)))
        relay.cut()
        relay.bytes_sent, answered = 0, server.metric("foreact_predictions_total")
        stream.send(FRAMES[:5])
    assert relay.bytes_sent < model.info.context_steps * 8 * 4 + 1000
    assert server.metric("foreact_predictions_total") == answered + 1


def test_a_caller_may_reuse_its_array(relay, model):
    buffer = np.empty((1, 8), np.float32)
    with Client(relay.url) as client:
        stream = client.stream(fps=1, horizon=20, model=model.info.name)
        for turn, frame in enumerate(FRAMES[:20]):
            buffer[:] = frame
            (stream.push if turn % 4 else stream.send)(buffer)
        buffer[:] = 0
        relay.cut()
        assert_same(stream.query(horizon=20), model.anticipate(FRAMES[:20], fps=1, horizon=20))


def test_a_replica_that_hangs_is_left(relay, model):
    with Client(relay.url, timeout=4.5) as client:
        stream = client.stream(**ASKED, model=model.info.name)
        relay.silent = True
        assert_same(stream.send(FRAMES), model.anticipate(FRAMES, **ASKED))


def test_a_send_that_gives_up_has_taken_nothing(relay, server, model):
    with Client(relay.url, timeout=1.5) as client:
        stream = client.stream(**ASKED, model=model.info.name)
        stream.send(FRAMES[:11])
        relay.server = None
        relay.cut()
        with pytest.raises(UnavailableError, match="gave up"):
            stream.send(FRAMES[11:30])
        relay.server = server
        assert_same(stream.send(FRAMES[11:30]), model.anticipate(FRAMES[:30], **ASKED))


def test_a_cancelled_send_has_taken_nothing(relay, model):
    async def main():
        async with AsyncClient(relay.url) as client:
            stream = await client.stream(**ASKED, model=model.info.name)
            await stream.send(FRAMES[:11])
            relay.silent = True
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(stream.send(FRAMES[100:200]), 0.1)
            return await stream.send(FRAMES[11:30])

    assert_same(asyncio.run(main()), model.anticipate(FRAMES[:30], **ASKED))


def test_a_window_is_asked_again_when_its_answer_is_lost(relay, model):
    with Client(relay.url) as client:
        relay.replies_to_lose = 2
        found = client.anticipate(FRAMES, **ASKED, model=model.info.name)
    assert_same(found, model.anticipate(FRAMES, **ASKED))
    assert not relay.replies_to_lose


@pytest.mark.parametrize(("timeout", "pushes"), [(1.5, 1), (60, 390)])
def test_pushing_goes_on_through_an_outage_and_only_the_newest_is_answered(
    relay, server, model, timeout, pushes, caplog
):
    with Client(relay.url, timeout=timeout) as client:
        stream = client.stream(**ASKED, model=model.info.name)
        stale = stream.send(FRAMES[:10])
        relay.server = None
        relay.cut()
        answered = server.metric("foreact_predictions_total")
        for frames in np.split(FRAMES[10:], pushes):
            stream.push(frames)
        if timeout < 60:
            eventually(lambda: "gave up" in caplog.text)
        assert stream.latest() is stale
        assert stream.latest(max_age=stale.age) is None

        relay.server = server
        eventually(lambda: stream.latest().observed == 160)
        assert_same(stream.latest(), model.anticipate(FRAMES, **ASKED))
        assert stream.latest().age < stale.age
    assert server.metric("foreact_predictions_total") <= answered + 2


def test_a_stream_follows_versions_and_says_when_they_change(tmp_path, paths, pytestconfig):
    wider = reshaped(pytestconfig, "wider")
    old, new = (load(path, name="cook") for path in (paths["labels"], wider))
    publish(paths["labels"], tmp_path, "cook")
    labels = ["take", "cut", "cut", "mix", "serve", "serve"]
    with serving(tmp_path) as server, relaying(server) as relay, Client(relay.url) as client:
        stream = client.stream(fps=1, horizon=9)
        found = [stream.send(labels=labels[:2])]
        early = client.stream(fps=1, horizon=9)
        early.send(labels=["mix"])
        publish(wider, tmp_path, "cook")
        eventually(lambda: Client(server.url).info().version == new.info.version)
        assert client.anticipate(labels=["wash"], fps=1, horizon=9).version == new.info.version
        found.append(stream.send(labels=labels[2:3]))
        relay.cut()
        late = client.stream(fps=1, horizon=9)
        late.send(labels=["wash"])
        # A recogniser that was made for the first version still gives five scores.
        scores = np.eye(5)[[1, 2]]
        expected = new.anticipate(labels=["wash", "take", "cut"], fps=1, horizon=9)
        assert_same(late.send(scores), expected)
        expected = new.anticipate(labels=["take", "cut"], fps=1, horizon=9)
        assert_same(client.anticipate(scores, fps=1, horizon=9), expected)
        early.send(labels=["cut"])
        early.send(np.eye(6)[[5]])
        early.send(scores)
        expected = new.anticipate(
            labels=["mix", "cut", "wash", "take", "cut", "wash"], fps=1, horizon=9
        )
        assert_same(early.send(labels=["wash"]), expected)
        found += [stream.send(labels=[label]) for label in labels[3:5]]
        rollback(tmp_path, "cook")
        eventually(lambda: server.metric("foreact_open_streams") == 0)
        found.append(stream.send(labels=labels[5:]))
        late.push(labels=["wash"])
        late.push(labels=["cut"])
        seen = np.eye(6, 5)[[5, 1, 2, 5, 2]]
        assert_same(late.query(horizon=9).timeline, old.anticipate(seen, fps=1, horizon=9).timeline)

    assert [it.new_version for it in found] == [False, False, True, False, True]
    for count, (prediction, model) in enumerate(
        zip(found, [old, old, new, new, old], strict=True), 2
    ):
        prediction.new_version = False
        assert_same(prediction, model.anticipate(labels=labels[:count], fps=1, horizon=9))


def test_a_stream_does_not_resume_on_a_model_that_takes_other_input(tmp_path, relay, paths, model):
    publish(paths["labels"], tmp_path, model.info.name)
    with serving(tmp_path) as other, Client(relay.url) as client:
        stream = client.stream(**ASKED, model=model.info.name)
        relay.server = other
        relay.cut()
        with pytest.raises(RefusedError, match="other input"):
            stream.send(FRAMES)
        with pytest.raises(RefusedError, match="other input"):
            eventually(lambda: stream.push(FRAMES[:3]))


def test_a_stream_resumes_on_a_version_whose_backbone_has_only_moved(tmp_path, paths):
    def published(number):
        backbone = {"name": f"folder-{number}", "fps": 1, "fingerprint": "the same"}
        bundle = variant(paths["features"], tmp_path, number, backbone=backbone)
        return publish(bundle, tmp_path / "models", "cook").version

    published(0)
    with (
        serving(tmp_path / "models") as server,
        relaying(server) as relay,
        Client(relay.url) as client,
    ):
        stream, version = client.stream(**ASKED), published(1)
        eventually(lambda: client.info().version == version)
        relay.cut()
        assert stream.send(FRAMES).version == version


def test_a_question_that_a_new_version_refuses_can_be_replaced(tmp_path, relay, paths, model):
    nearer = variant(paths["features"], tmp_path, max_horizon=10)
    with serving(nearer) as other, Client(relay.url) as client:
        stream = client.stream(**ASKED, model=model.info.name)
        stream.send(FRAMES[:10])
        relay.server = other
        relay.cut()
        with pytest.raises(InputError, match="max_horizon"):
            stream.send(FRAMES[10:20])
        stream.query(horizon=9)
        expected = model.anticipate(FRAMES[:20], fps=2.5, horizon=9)
        assert_same(stream.send(FRAMES[10:20]).timeline, expected.timeline)


def test_a_client_that_came_before_the_first_model_finds_it(tmp_path, paths):
    asked = {"labels": ["cut"], "fps": 1, "horizon": 5}
    with serving(tmp_path) as server, Client(server.url) as client:
        with pytest.raises(UnavailableError, match="no model yet"):
            client.anticipate(**asked)
        publish(paths["labels"], tmp_path, "cook")
        eventually(lambda: server.metric("foreact_ready"))
        assert client.anticipate(**asked).model == "cook"


@pytest.mark.parametrize("jump", [9, 3600])
def test_a_wild_time_leaves_a_recording_whole(tmp_path, paths, jump):
    with (
        serving(paths["features"], options=["--record", tmp_path]) as server,
        Client(server.url) as client,
        client.stream(fps=1, horizon=9) as stream,
    ):
        for count, frame in enumerate(FRAMES[:30]):
            stream.send([frame], times=[count + jump * (count == 5)])
        stream.truth([{"action": "cut", "start": 0, "end": 30}])
        stream.reset()
    [labelled] = (it for it in read_dataset(tmp_path, split="all").train if it.ended)
    np.testing.assert_allclose(labelled.features(), FRAMES[:30], atol=1e-3)


def test_a_recording_has_each_step_once_and_an_activity_for_each_reset(tmp_path, paths):
    with (
        serving(paths["features"], options=["--record", tmp_path]) as server,
        relaying(server) as relay,
        Client(relay.url) as client,
        client.stream(fps=2, horizon=9, stream="cam") as stream,
    ):
        for action, frames in (("cut", FRAMES[:40]), ("mix", FRAMES[40:60])):
            for turn, chunk in enumerate(np.split(frames, 5)):
                relay.replies_to_lose = turn % 2
                stream.send(chunk)
            stream.truth([{"action": action, "start": 0, "end": stream.observed}])
            stream.reset()

    recordings = read_dataset(tmp_path, split="all").train
    steps = np.concatenate(
        [it.features() for it in sorted(recordings, key=lambda it: -len(it.labels))]
    )
    assert [it.name.partition("@")[0] for it in recordings] == ["cam", "cam"]
    np.testing.assert_allclose(steps, FRAMES[:60].reshape(-1, 2, 8).mean(1), atol=1e-3)
