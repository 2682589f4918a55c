import asyncio
import gc
import inspect
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from foreact import clients, runtime
from foreact.clients import AsyncClient, Client, ForeactError, InputError
from tests.compare import assert_same
from tests.servers import eventually, serving
from tests.synthetic import ACTIONS

LABELS = "tos-online-labels"
QUESTIONS = (
    {"horizon": 12.5},
    {"horizon": [1, 7.5, 60], "output": "at", "top_k": 2, "exclude": ["<end>", "mix"]},
    {"horizon": 30, "output": "set", "threshold": 0, "balanced": True},
    {"output": ["when", "next"], "groups": {"a&b": ["cut", "mix"]}, "quantiles": [0.25]},
    {"watch": [{"name": "é=", "actions": ["cut"], "lead": 9, "threshold": 1}], "output": []},
)


def frames_for(model, random, count):
    if model.info.input == "labels" and random.random() < 0.6:
        return {"labels": random.choice(ACTIONS, count).tolist()}
    return {"features": random.random((count, model.info.feature_dim))}


def any_case(models, seed):
    random = np.random.default_rng(seed)
    timing = {
        "fps": float(random.choice([0.4, 1, 2.5, 29.97, 30])),
        "offset": int(random.choice([0, 7, 10**9])),
    }
    return random, models[("labels", "features")[seed % 2]], timing | QUESTIONS[seed % 5]


@pytest.mark.parametrize("seed", range(18))
def test_a_window_is_answered_as_in_process(client, models, seed):
    random, model, asked = any_case(models, seed)
    frames = frames_for(model, random, int(random.choice([1, 5, 100, 2000])))
    found = client.anticipate(**frames, **asked, model=model.info.name)
    assert_same(found, model.anticipate(**frames, **asked))


def test_segments_are_answered_as_in_process(client, models):
    segments = [
        {"action": "take", "start": 2, "end": 6.5},
        {"action": "cut", "start": 7, "end": 9.3},
    ]
    found = client.anticipate(segments=segments, horizon=20, model=LABELS)
    assert_same(found, models["labels"].anticipate(segments=segments, horizon=20))


def test_a_question_too_long_for_a_url_is_answered(client, models):
    model = models["features"]
    asked = {"fps": 1, "horizon": np.linspace(1, 60, 1000).tolist(), "output": "at", "top_k": 1}
    found = client.anticipate(np.eye(8), **asked, model=model.info.name)
    assert_same(found, model.anticipate(np.eye(8), **asked))


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_a_stream_is_answered_as_in_process_for_any_chunks_and_rate(client, models, seed, timed):
    random, model, asked = any_case(models, seed)
    if timed and seed % 4 == 0:
        asked |= {"fps": None, "offset": 0}
    clock, local = 1.8e9, model.stream(**asked)
    with client.stream(**asked, model=model.info.name) as remote:
        for turn in range(25):
            count = int(random.choice([1, 2, 9, 70]))
            frames = frames_for(model, random, count)
            if timed:
                gaps = random.exponential(1 / (asked["fps"] or 3), count)
                gaps[random.integers(count)] += random.choice([0, 0, 0, 5, 500])
                frames["times"] = clock + np.cumsum(gaps)
                clock = frames["times"][-1]
            assert_same(remote.send(**frames), local.send(**frames))
            if turn % 6 == 0:
                question = QUESTIONS[random.integers(5)]
                assert_same(remote.query(**question), local.query(**question))
            if turn == 14:
                remote.reset()
                local.reset()
            assert remote.observed == local.observed


def test_steps_of_statistics_are_pooled_by_the_client_and_resume(relay, models):
    model, asked = models["signals"], {"fps": 29.97, "horizon": 9}
    frames = np.random.default_rng(0).normal(size=(1400, 2))
    frames = np.ma.masked_array(frames, np.abs(frames) > 2)
    with Client(relay.url) as client, client.stream(**asked, model=model.info.name) as stream:
        for stop in range(200, 1401, 200):
            expected = model.anticipate(frames[:stop], **asked)
            assert_same(stream.send(frames[stop - 200 : stop]), expected)
            relay.cut()
        assert_same(client.anticipate(frames, **asked, model=model.info.name), expected)
        with pytest.raises(InputError, match="about 30 frames a second"):
            client.stream(fps=1, horizon=9, model=model.info.name)


def test_a_recording_longer_than_a_message_can_be_sent_at_once(client, models):
    model = models["features"]
    frames = np.random.default_rng(0).random((40_001, 8))
    with client.stream(fps=2, horizon=9, model=model.info.name) as stream:
        assert_same(stream.send(frames), model.anticipate(frames, fps=2, horizon=9))


def test_the_async_client_answers_as_in_process(server, models):
    model, labels = models["labels"], ["take", "cut", "cut"]

    async def main():
        async with AsyncClient(server.url) as client:
            window = await client.anticipate(labels=labels, fps=2, horizon=9, model=LABELS)
            async with client.stream(fps=2, horizon=9, model=LABELS) as stream:
                sent = await stream.send(labels=labels)
                await stream.truth([{"action": "take", "start": 0, "end": 1.5}])
                await stream.reset()
                assert stream.latest() is None
            awaited = await client.stream(fps=2, horizon=1, model=LABELS)
            awaited.push(labels=labels)
            return [window, sent, await awaited.query(horizon=9)]

    assert_same(asyncio.run(main()), [model.anticipate(labels=labels, fps=2, horizon=9)] * 3)


def test_all_three_streams_and_models_take_the_same_arguments():
    def parameters(kind, method):
        return inspect.signature(getattr(kind, method)).parameters.keys() - {"model", "stream"}

    for method in (name for name in dir(runtime.Stream) if not name.startswith("_")):
        for kind in (clients.Stream, clients.AsyncStream):
            assert method == "observed" or parameters(kind, method) == parameters(
                runtime.Stream, method
            )
    for method in ("anticipate", "stream"):
        for kind in (Client, AsyncClient):
            assert parameters(kind, method) == parameters(runtime.Model, method)


def test_only_steps_travel_and_connections_are_kept(relay, models):
    frames, name = np.ones((1200, 8), np.float32), models["features"].info.name
    with Client(relay.url) as client:
        for _ in range(3):
            client.anticipate(frames, fps=30, horizon=5, model=name)
        with client.stream(fps=30, horizon=5, model=name) as stream:
            assert sum(stream.send(frame[None]) is not None for frame in frames) == 40
    assert relay.connections == 1
    assert relay.bytes_sent < 4 * frames.nbytes / 15


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        (lambda stream: stream.send(np.ones((1, 3))), "frames of 5 numbers, got 3"),
        (lambda stream: stream.send(np.full((1, 5), np.nan)), "NaN"),
        (lambda stream: stream.send(labels=["cutt"]), "did you mean 'cut'"),
        (lambda stream: stream.query(horizon=61), "max_horizon"),
        (lambda stream: stream.query(horizon=5, exclude=["dance"]), "dance"),
        (lambda stream: stream.truth([{"action": "cut", "start": 0, "end": 2}]), "past now"),
    ],
)
def test_a_mistake_names_its_cause_and_the_stream_goes_on(client, models, wrong, cause):
    expected = models["labels"].anticipate(labels=["take"] * 3 + ["cut"], fps=2, horizon=9)
    for stream in (
        client.stream(fps=2, horizon=9, model=LABELS),
        models["labels"].stream(fps=2, horizon=9),
    ):
        stream.send(labels=["take"] * 3)
        with pytest.raises(InputError, match=cause):
            wrong(stream)
        assert_same(stream.send(labels=["cut"]), expected)


def test_a_wrong_opening_names_its_cause(client):
    with pytest.raises(InputError, match=f"{LABELS}.*'nope'"):
        client.stream(fps=1, horizon=5, model="nope")
    with pytest.raises(InputError, match="max_horizon"):
        client.stream(fps=1, horizon=500, model=LABELS)
    with pytest.raises(InputError, match="max_horizon"):
        client.anticipate(labels=["cut"], fps=1, horizon=500, model=LABELS)
    with pytest.raises(InputError, match="no frames"):
        client.stream(fps=1, horizon=5, model=LABELS).query(horizon=5)


@pytest.mark.parametrize(
    "url", ["localhost:8000", "ftp://a", "http://", "http://[", "http://a:b", "http://127.0..1"]
)
def test_a_wrong_url_is_named(url):
    with pytest.raises(InputError, match="url"):
        Client(url)


def test_an_address_with_no_server_fails_without_retries():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        client = Client(f"http://127.0.0.1:{unused.getsockname()[1]}", timeout=1000)
        with pytest.raises(clients.UnavailableError, match="foreact serve"):
            client.stream(fps=1, horizon=5)


def test_the_key_opens_both_routes_and_stays_out_of_errors(paths):
    with serving(paths["labels"], env={"FOREACT_API_KEY": "open-sesame-0123456789"}) as server:
        with Client(server.url, key=server.key + "\n") as client:
            assert client.anticipate(labels=["cut"], fps=1, horizon=5).timeline
            assert client.stream(fps=1, horizon=5).send(labels=["cut"]).timeline
        with pytest.raises(clients.RefusedError, match="key") as refusal:
            Client(server.url, key="wrong-one", timeout=1000).models()
    assert "wrong-one" not in str(refusal.value)


def test_truth_is_scored(client, server):
    before = server.metric("foreact_scored_total")
    with client.stream(fps=2, horizon=5, model=LABELS) as stream:
        for _ in range(41):
            stream.send(labels=["cut"])
        stream.truth([{"action": "cut", "start": 0, "end": stream.observed}])
    assert server.metric("foreact_scored_total") > before


def test_another_client_lists_and_follows_a_named_stream(client, server):
    name = "line/3 #é?"
    with (
        client.stream(fps=1, horizon=5, model=LABELS, stream=name) as stream,
        Client(server.url) as other,
        ThreadPoolExecutor(1) as pool,
    ):
        assert (name, LABELS) in [(it.stream, it.model) for it in other.streams()]
        predictions, sent = other.follow(name), []
        first = pool.submit(next, predictions)
        eventually(lambda: sent.append(stream.send(labels=["cut"])) or first.done())
        sent.append(stream.send(labels=["mix"]))
        since = sent[round(first.result().observed) :]
        assert_same([next(predictions) for _ in since], since)


def test_closing_an_async_client_ends_its_following(server):
    async def follow_and_close():
        async with AsyncClient(server.url) as client:
            waiting = asyncio.ensure_future(anext(client.follow("absent")))
            await asyncio.to_thread(eventually, lambda: server.metric("foreact_followers"))
        await asyncio.wait_for(waiting, 30)

    eventually(lambda: not server.metric("foreact_followers"))
    with pytest.raises(ForeactError, match="client is closed"):
        asyncio.run(follow_and_close())


def test_threads_share_a_client(client, models):
    def ask(count):
        return client.anticipate(labels=["cut"] * count, fps=1, horizon=5, model=LABELS).observed

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(ask, range(1, 40))) == list(range(1, 40))


def test_what_is_closed_says_so(server):
    with Client(server.url) as client:
        first, second = (client.stream(fps=1, horizon=5, model=LABELS) for _ in range(2))
        first.close()
        with pytest.raises(ForeactError, match="stream is closed"):
            first.send(labels=["cut"])
    for call in (client.models, lambda: second.push(labels=["cut"])):
        with pytest.raises(ForeactError, match="client is closed"):
            call()


def test_an_async_stream_does_not_outlive_its_client(server):
    async def talk():
        async with AsyncClient(server.url) as client:
            stream = await client.stream(fps=1, horizon=5, model=LABELS)
        with pytest.raises(ForeactError, match="client is closed"):
            await stream.send(labels=["cut"])

    asyncio.run(talk())


def test_a_forgotten_client_lives_as_long_as_its_streams(server):
    gc.collect()
    threads = threading.active_count()
    stream = Client(server.url).stream(fps=1, horizon=5, model=LABELS)
    gc.collect()
    assert stream.send(labels=["cut"])
    del stream
    gc.collect()
    assert threading.active_count() == threads


def test_a_script_that_closes_nothing_exits_quietly_and_loads_no_model_code(server):
    script = f"""
import sys
from foreact.clients import Client
stream = Client({server.url!r}).stream(fps=1, horizon=5, model={LABELS!r})
stream.push(labels=["cut"])
assert not {{"torch", "onnxruntime", "fastapi"}} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
