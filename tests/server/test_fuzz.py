"""Generated requests and conversations. FOREACT_FUZZ=20 makes twenty times as many."""

import math
import os
from contextlib import ExitStack

import numpy as np
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

from tests.compare import assert_same
from tests.server.talk import AT, FEATURES, LABELS, frames, stream

TIMES = int(os.environ.get("FOREACT_FUZZ", 1))
SEEDED = settings(deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))

QUESTIONS = st.sampled_from(
    [AT, {"horizon": 3.5, "output": "at", "exclude": ["take"]}, {**AT, "balanced": True}]
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=6,
)
FIELDS = st.sampled_from(
    ["features", "labels", "segments", "partial", "horizon", "output", "top_k"]
)


def test_generated_requests_get_the_documented_responses(server):
    schema = schemathesis.openapi.from_url(f"{server.url}/openapi.json")
    checks = [not_a_server_error, content_type_conformance, response_schema_conformance]
    modes = st.sampled_from(schemathesis.GenerationMode)
    anticipate = schema["/anticipate"]["POST"]
    statuses = set()

    @settings(SEEDED, max_examples=60 * TIMES)
    @given(modes.flatmap(lambda mode: anticipate.as_strategy(generation_mode=mode)), st.data())
    def send(case, data):
        # Chance alone would never name a model or an action, and so never reach inference.
        if isinstance(case.body, dict) and data.draw(st.booleans()):
            case.body = {"model": LABELS, "labels": ["take"], "fps": 2, "horizon": 5} | {
                name: value for name, value in case.body.items() if data.draw(st.booleans())
            }
        statuses.add(case.call_and_validate(checks=checks).status_code)

    send()
    assert {200, 422} <= statuses
    for path in ("/models", "/healthz", "/readyz", "/metrics"):
        schema[path]["GET"].Case().call_and_validate(checks=checks)


def test_after_any_conversation_a_stream_answers_like_its_accepted_frames(server, local):
    class Conversation(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.sockets = ExitStack()
            self.rows = frames(0)

        def teardown(self):
            self.sockets.close()

        @initialize(rate=st.sampled_from([(1, 1), (1, 2), (3, 1), (5, 2)]), question=QUESTIONS)
        def start(self, rate, question):
            self.rate, self.fps, self.question = rate, rate[0] / rate[1], question
            self.connect()

        def connect(self, **start):
            self.sockets.close()
            self.talk = self.sockets.enter_context(
                stream(server, model=FEATURES, fps=self.fps, **self.question, **start)
            )

        def steps(self):
            return len(self.rows) * self.rate[1] // self.rate[0]

        def check(self, reply, kind):
            assert (reply["type"], reply["frames"]) == (kind, len(self.rows)), reply
            if kind == "prediction":
                assert_same(reply, local.anticipate(self.rows, fps=self.fps, **self.question))
            elif kind == "error":
                assert reply["error"]["code"] != "internal"

        @rule(count=st.integers(1, 3) | st.integers(1, 150), binary=st.booleans())
        def send_frames(self, count, binary):
            new, before = frames(count, len(self.rows)), self.steps()
            self.rows = np.concatenate([self.rows, new])
            reply = self.talk(new if binary else {"type": "frames", "features": new.tolist()})
            self.check(reply, "prediction" if self.steps() > before else "ack")

        @rule(question=QUESTIONS)
        def query(self, question):
            reply = self.talk(type="query", **question)
            self.question = question if len(self.rows) else self.question
            self.check(reply, "prediction" if len(self.rows) else "error")

        @rule(ahead=st.sampled_from([0.5, 1.5]), action=st.text(max_size=5))
        def truth(self, ahead, action):
            segment = {"action": action, "start": 0, "end": len(self.rows) / self.fps + ahead}
            self.check(self.talk(type="truth", segments=[segment]), "ack" if ahead < 1 else "error")

        @rule()
        def reset(self):
            self.rows = frames(0)
            self.check(self.talk(type="reset"), "ack")

        @precondition(lambda self: len(self.rows))
        @rule()
        def resume(self):
            step = max(self.steps() - local.info.context_steps, 0)
            offset = (math.floor if self.fps < 1 else math.ceil)(step * self.fps)
            self.connect(offset=offset, answer_from=len(self.rows))
            self.check(self.talk(self.rows[offset:]), "ack")

        @rule(junk=st.text(max_size=9) | st.binary(max_size=31))
        def send_junk(self, junk):
            self.check(self.talk(junk), "error")

        @rule(
            kind=st.sampled_from(["start", "frames", "query", "truth", "reset"]),
            fields=st.dictionaries(FIELDS, JSON, max_size=3),
        )
        def send_wrong_fields(self, kind, fields):
            reply = self.talk({"type": kind, **fields})
            if reply["type"] == "error":
                self.check(reply, "error")
            elif kind == "reset":
                self.rows = frames(0)
            elif kind == "query":
                self.check(self.talk(type="query", **self.question), "prediction")

    run_state_machine_as_test(
        Conversation, settings=settings(SEEDED, max_examples=25 * TIMES, stateful_step_count=30)
    )
