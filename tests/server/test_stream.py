from contextlib import ExitStack

import numpy as np
import pytest

from foreact.core.protocol import MAX_MESSAGE_BYTES
from tests.compare import assert_same
from tests.server.talk import (
    ANTICIPATR,
    AT,
    FEATURES,
    LABELS,
    frames,
    post,
    post_npy,
    problem,
    socket,
    stream,
)


def test_only_a_message_that_completes_a_step_is_answered(server, local):
    rows = frames(7)
    with stream(server, model=FEATURES, fps=3, **AT) as talk:
        assert talk.ready == {"type": "ready", "frames": 0, **local.info.model_dump(mode="json")}
        assert talk(rows[:2]) == {"type": "ack", "frames": 2}
        reply = talk(type="frames", features=rows[2:].tolist())
    assert (reply["type"], reply["frames"]) == ("prediction", 7)
    assert_same(reply, local.anticipate(rows, fps=3, **AT))


def test_replies_keep_the_order_of_messages_sent_without_waiting(server):
    with stream(server, model=FEATURES, fps=2) as talk:
        for _ in range(40):
            for message in (frames(1), "nonsense", frames(11)):
                talk.send(message)
        replies = [talk.reply() for _ in range(120)]
    assert [reply["type"] for reply in replies] == ["ack", "error", "prediction"] * 40
    assert [reply["frames"] for reply in replies[2::3]] == list(range(12, 481, 12))


def test_a_resumed_stream_answers_like_an_unbroken_one(server):
    rows = frames(150)
    with stream(server, model=FEATURES, fps=2, **AT) as talk:
        unbroken = [talk(rows[begin : begin + 10]) for begin in range(0, 150, 10)]
    with stream(server, model=FEATURES, fps=2, offset=40, answer_from=120, **AT) as talk:
        assert talk.ready["frames"] == 40
        resumed = [talk(rows[begin : begin + 10]) for begin in range(40, 150, 10)]
    assert resumed[:8] == [{"type": "ack", "frames": count} for count in range(50, 121, 10)]
    assert_same(resumed[8:], unbroken[12:])


def test_a_query_is_answered_at_once_and_becomes_the_standing_question(server, local):
    rows = frames(8)
    with stream(server, model=FEATURES, fps=4) as talk:
        assert talk(type="query", **AT)["error"]["code"] == "no_frames"
        talk(rows[:5])
        assert_same(talk(type="query", **AT), local.anticipate(rows[:5], fps=4, **AT))
        assert talk(type="query", horizon=99)["type"] == "error"
        assert_same(talk(rows[5:]), local.anticipate(rows, fps=4, **AT))
        assert_same(talk(type="query"), local.anticipate(rows, fps=4, **AT))


def test_steps_pooled_by_the_client_are_answered_like_their_frames(server, local):
    rows = frames(12)
    steps = rows.reshape(3, 4, 8).mean(1)
    with stream(server, model=FEATURES, **AT) as talk:
        first = {"features": rows[0].tolist(), "seconds": 0.25}
        assert_same(talk(type="query", partial=first), local.anticipate(rows[:1], fps=4, **AT))
        partial = {"features": rows[8:10].mean(0).tolist(), "seconds": 0.5}
        reply = talk(type="frames", features=steps[:2].tolist(), partial=partial)
        assert reply["frames"] == 2
        assert_same(reply, local.anticipate(rows[:10], fps=4, **AT))
        assert_same(talk(steps[2:]), local.anticipate(rows, fps=4, **AT))


def test_a_reset_begins_a_new_activity(server):
    with stream(server, model=ANTICIPATR, offset=7, answer_from=50) as talk:
        talk(type="frames", labels=["mix"] * 9)
        assert talk(type="reset") == {"type": "ack", "frames": 0}
        reply = talk(type="frames", labels=["take"])
    assert_same(reply, post(server, model=ANTICIPATR, labels=["take"]).json())


def test_a_bad_message_names_its_cause_and_changes_nothing(server, local):
    rows = frames(6)
    partial = {"features": [0] * 8, "seconds": 0.5}
    bad = [
        (rows[:, :7][:1], "whole frames of 8"),
        (b"", "no frames"),
        (rows * np.nan, "NaN"),
        (rows * 1e30, "finite"),
        ('{"type": "frames", "features": [[NaN]]}', "NaN"),
        ({"type": "frames", "features": [[1, 2]]}, "8 numbers, got 2"),
        ({"type": "frames", "features": []}, "no frames"),
        ({"type": "frames", "labels": ["take"]}, "label model"),
        ({"type": "frames", "features": rows[:2].tolist(), "partial": partial}, "step boundary"),
        ({"type": "query", "horizon": 0}, "above 0"),
        ({"type": "query", "horizon": 61}, "max_horizon"),
        ({"type": "truth", "segments": [{"action": "cut", "start": 0, "end": 9}]}, "by now"),
        ({"type": "reset", "now": True}, "unknown field"),
        ({"type": "start", "fps": 1, "horizon": 1}, "one start"),
        ({"type": ["frames"]}, "expected one of start"),
        ("{", "expected JSON"),
    ]
    with stream(server, model=FEATURES, fps=2, **AT) as talk:
        talk(rows[:3])
        for message, words in bad:
            reply = talk(message)
            assert (reply["type"], reply["frames"]) == ("error", 3)
            assert words in reply["error"]["message"]
        assert_same(talk(rows[3:]), local.anticipate(rows, fps=2, **AT))


def test_a_failed_start_can_be_tried_again(server):
    start = {"type": "start", "fps": 1, "horizon": 5}
    with socket(server) as talk:
        assert talk(frames(1))["error"]["code"] == "not_started"
        assert talk(**start, model="nobody")["error"]["code"] == "unknown_model"
        assert talk(**start, model=LABELS)["type"] == "ready"
        assert talk(type="frames", labels=["tkae"])["error"]["code"] == "unknown_action"


@pytest.mark.parametrize("text", [False, True])
def test_a_message_too_large_closes_the_stream(server, text):
    with stream(server, model=FEATURES) as talk:
        # The header alone, since the refusal must come before the memory is spent.
        header = bytes([0x81 if text else 0x82, 0xFF]) + (MAX_MESSAGE_BYTES + 1).to_bytes(8)
        talk.socket.socket.sendall(header + bytes(4))
        assert talk.closed()[0] == 1009


def test_compression_is_never_agreed(server):
    with socket(server, compression="deflate") as talk:
        assert "permessage-deflate" in talk.socket.request.headers["Sec-WebSocket-Extensions"]
        assert "Sec-WebSocket-Extensions" not in talk.socket.response.headers


def test_streams_with_other_models_questions_and_lengths_never_mix(server):
    questions = [AT, {"horizon": 9}, {"horizon": 9, "exclude": ["cut"]}, {**AT, "balanced": True}]
    random = np.random.default_rng(0)
    starts = [
        {"model": model, **question}
        for model in (FEATURES, LABELS, ANTICIPATR)
        for question in questions * 2
    ]
    with ExitStack() as stack:
        talks = [stack.enter_context(stream(server, **start)) for start in starts]
        sent = [[] for _ in talks]
        for turn in range(6):
            for talk, chunks in zip(talks, sent, strict=True):
                count = 1 if turn % 2 else random.integers(1, 9)
                chunks.append(random.random((count, talk.ready["feature_dim"]), np.float32))
                talk.send(chunks[-1])
        replies = [[talk.reply() for _ in range(6)][-1] for talk in talks]
    for start, chunks, reply in zip(starts, sent, replies, strict=True):
        assert_same(reply, post(server, features=np.concatenate(chunks), **start).json())


def test_a_streams_own_names_are_matched_to_the_version_and_unknown_ones_do_no_harm(server):
    names = ["cut", "since_rolled_back", "take"]
    with stream(server, model=LABELS, **AT) as plain:
        scores = np.zeros((5, plain.ready["feature_dim"]), np.float32)
        cut, take, mix = map(plain.ready["actions"].index, ("cut", "take", "mix"))
        scores[[0, 1, 1, 4], [take, cut, take, mix]] = 1, 0.6, 0.3, 1
        expected = [plain(scores[:count][-2:]) for count in (2, 4)] + [plain(scores[4:])]
    own = np.array([[0, 0, 1], [0.6, 0.1, 0.3]])
    with stream(server, model=LABELS, vocabulary=names, exclude=names[1:2], **AT) as talk:
        assert "3 float32" in talk(scores[:1, :2])["error"]["message"]
        assert talk(type="frames", labels=["tkae"])["error"]["code"] == "unknown_action"
        replies = [talk(own), talk(type="frames", labels=[names[1], [names[1]]])]
        replies.append(talk(type="frames", labels=["mix"]))
    assert_same(replies, expected)
    assert_same(post_npy(server, own, model=LABELS, vocabulary=names, **AT).json(), expected[0])
    for model, wrong in ((FEATURES, names), (LABELS, ["cut", "cut"]), (LABELS, ["none"])):
        refusal = post(server, model=model, vocabulary=wrong, features=own)
        assert problem(refusal)[2].startswith("vocabulary: expected")


def test_a_large_answer_is_whole(server, local):
    large = {"horizon": [1 + step / 20 for step in range(1024)], "output": "at", "top_k": 6}
    with stream(server, model=FEATURES, **large) as talk:
        assert_same(talk(frames(3)), local.anticipate(frames(3), fps=1, **large))
