import numpy as np
import pytest

from foreact.core.readers import read_dataset
from foreact.server.accuracy import SAMPLE
from tests.server.talk import FEATURES, LABELS, frames, http, post, stream
from tests.servers import eventually, serving


def truth(*segments):
    fields = ("action", "start", "end")
    return {
        "type": "truth",
        "segments": [dict(zip(fields, each, strict=True)) for each in segments],
    }


@pytest.fixture
def score(server):
    """How many predictions were scored during the test, and how many each predictor got right."""

    def totals(**labels):
        right = (
            server.metric("foreact_correct_total", predictor=name, **labels)
            for name in ("model", "repeat")
        )
        return np.array([server.metric("foreact_scored_total", **labels), *right])

    before = totals(model=LABELS, horizon="5")
    return lambda: list(totals(model=LABELS, horizon="5") - before)


@pytest.mark.parametrize("output", ["at", "timeline"])
def test_truth_scores_each_earlier_prediction_once_beside_repeat(server, score, output):
    labels = ["take"] * 6 + ["cut"] * 6
    with stream(server, model=LABELS, horizon=3, output=output) as talk:
        replies = [talk(type="frames", labels=[label]) for label in labels]
        said = [
            reply["at"][0]["actions"][0] if output == "at" else reply["timeline"][-1]
            for reply in replies
        ]
        right = sum(one["action"] == label for one, label in zip(said, labels[3:], strict=False))
        for _ in range(2):
            assert talk(truth(("Cut", 6, 12), ("take", 0, 6))) == {"type": "ack", "frames": 12}
            assert score() == [9, right, 6]


def test_an_unknown_action_is_a_miss_and_replay_and_unlabelled_time_are_not_scored(server, score):
    with stream(server, model=LABELS, horizon=2, answer_from=4) as talk:
        for _ in range(10):
            talk(type="frames", labels=["take"])
        talk(truth(("juggle", 0, 9), ("?", 9, 10)))
    assert score() == [3, 0, 0]


def test_only_a_bounded_sample_waits_for_the_truth(server, score):
    with stream(server, model=LABELS, horizon=2) as talk:
        for _ in range(3 * SAMPLE):
            talk(type="frames", labels=["take"])
        talk(truth(("take", 0, 3 * SAMPLE)))
    assert SAMPLE - 2 <= score()[0] <= SAMPLE


def test_metrics_count_requests_and_time_them_below_a_millisecond(server, local):
    series = [
        ("foreact_requests_total", {"route": "/anticipate", "status": "200"}),
        ("foreact_requests_total", {"route": "/anticipate", "status": "422"}),
        ("foreact_rejections_total", {"reason": "invalid_input"}),
        ("foreact_predictions_total", {"model": FEATURES, "transport": "rest"}),
        ("foreact_request_seconds_count", {}),
        ("foreact_queue_seconds_count", {}),
        ("foreact_inference_seconds_count", {}),
    ]
    before = [server.metric(name, **labels) for name, labels in series]
    post(server, model=FEATURES, features=frames(1))
    post(server, model=FEATURES, features=[])
    assert [server.metric(name, **labels) - 1 for name, labels in series] == before
    assert server.metric("foreact_model_info", version=local.info.version, device=local.info.device)
    response = http.get(f"{server.url}/metrics")
    assert response.status_code == 200
    assert 'foreact_inference_seconds_bucket{lane="live",le="0.0001"}' in response.text


def test_predictions_on_unfamiliar_input_are_counted():
    with serving("breakfast-tos") as server, stream(server) as talk:
        usual = talk(type="frames", labels=["SIL", "SIL", "take_bowl", "take_bowl"])
        strange = talk(type="frames", labels=talk.ready["actions"][:-1])
        assert strange["familiar"] < 0.01 < usual["familiar"]
        assert server.metric("foreact_unfamiliar_total", model="breakfast-tos") == 1


def test_a_request_is_logged_under_the_id_that_its_response_carries(server):
    own = http.get(f"{server.url}/models", headers={"X-Request-ID": "mine-1"})
    assert own.headers["x-request-id"] == "mine-1"
    given = post(server, model="nobody", features=frames(1)).headers["x-request-id"]
    [line] = eventually(lambda: [one for one in server.logs() if one.get("request_id") == given])
    assert (line["route"], line["status"], line["code"]) == ("/anticipate", 404, "unknown_model")


def test_a_recording_holds_accepted_frames_once_and_their_truth(bundle, tmp_path):
    rows = frames(40)
    with serving(bundle(input="features"), options=["--record", tmp_path]) as server:
        named = {"fps": 2, "stream": "../bench 1", "activity": "only"}
        with stream(server, **named) as talk:
            talk(rows[:24])
            talk(rows * np.nan)
        with stream(server, **named, offset=4, answer_from=24) as talk:
            talk(rows[4:20] + 1)
            talk(np.concatenate([rows[20:24] + 1, rows[24:]]))
            talk(truth(("take", 0, 5), ("cut", 5, 20)))
            talk(type="reset")
        server.process.terminate()
        assert server.process.wait(60) == 0
    dataset = read_dataset(tmp_path, split="all")
    [recording] = dataset.train
    np.testing.assert_array_equal(recording.frames(), rows)
    assert [dataset.actions[label] for label in recording.labels] == ["take"] * 10 + ["cut"] * 30
    assert (recording.fps, recording.ended) == (2, True)
