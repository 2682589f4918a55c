"""The answers of an `online` model agree with each other, and a stream's with a window's."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from foreact.core.info import END
from foreact.core.input.frames import observe_window
from foreact.core.prediction import raised_after
from foreact.core.question import Question
from foreact.runtime import load
from foreact.runtime.forecaster import Forecaster
from foreact.runtime.job import run_round
from tests import tiny
from tests.compare import TOLERANCE, assert_same
from tests.runtime.test_invariant import KINDS, frames_of, seeded, seeds

GROUPS = {"busy": ["take", "cut", "mix"]}
WATCHES = [
    {"name": f"{name} {lead} {threshold}", "actions": [name], "lead": lead, "threshold": threshold}
    for name in ("take", "cut", "busy")
    for lead in (2, 6)
    for threshold in (0.01, 0.06, 0.2)
]
EVERYTHING = {
    "output": ["timeline", "set", "at", "when", "next"],
    "horizon": 30,
    "actions": ["cut", END],
    "groups": GROUPS,
    "watch": WATCHES,
}
lengths = st.integers(1, 2 * tiny.CONTEXT)
horizons = st.lists(st.floats(0.01, tiny.MAX_HORIZON), min_size=3, max_size=5).map(sorted)
weighings = st.sampled_from([{}, {"exclude": ["take"]}, {"balanced": True, "exclude": [END]}])


@pytest.fixture(
    scope="module",
    params=[
        (kind, backend) for kind in KINDS if "online" in kind for backend in ("onnx", "torchscript")
    ],
    ids=lambda param: "-".join((*param[0], param[1])),
)
def model(request, bundle):
    kind, backend = request.param
    return load(bundle(*kind), backend=backend)


def after(model, seconds, seed):
    stream = model.stream(fps=1, horizon=1)
    stream.push(frames_of(model, seconds, 1, seed))
    return stream.query


def chances(items):
    return {item.action: item.probability for item in items}


@seeded
@given(seed=seeds, seconds=lengths, horizons=horizons, weighing=weighings)
def test_the_chance_of_beginning_never_falls_and_is_the_same_in_set_and_when(
    model, seed, seconds, horizons, weighing
):
    ask, before = after(model, seconds, seed), {}
    for horizon in horizons:
        now = chances(ask(horizon=horizon, output="set", threshold=0, **weighing).set)
        timed = chances(ask(horizon=horizon, actions=list(now), groups=GROUPS, **weighing).when)
        assert {name: timed[name] for name in now} == pytest.approx(now, abs=TOLERANCE)
        assert all(timed[name] >= chance - TOLERANCE for name, chance in before.items())
        before = timed


@seeded
@given(seed=seeds, seconds=lengths, horizons=horizons)
def test_an_action_must_be_under_way_or_begin_and_the_end_is_for_good(
    model, seed, seconds, horizons
):
    ask, ended = after(model, seconds, seed), 0
    start = ask(horizon=1e-9, output="at", top_k=99)
    now = chances(start.at[0].actions)
    assert now[start.current.action] == pytest.approx(start.current.probability, abs=TOLERANCE)
    for horizon in horizons:
        answer = ask(horizon=horizon, output=["at", "set"], top_k=99)
        at, begins = chances(answer.at[0].actions), chances(answer.set)
        assert all(at[name] <= now[name] + begins[name] + TOLERANCE for name in at)
        assert sum(at.values()) == pytest.approx(1, abs=TOLERANCE)
        assert at[END] >= ended - TOLERANCE
        ended = at[END]


@seeded
@given(seed=seeds, seconds=lengths, horizons=horizons, weighing=weighings)
def test_a_quantile_does_not_depend_on_the_horizon(model, seed, seconds, horizons, weighing):
    ask = after(model, seconds, seed)
    question = {"actions": model.info.actions, "groups": GROUPS, "quantiles": [0.02, 0.3, 0.8]}

    def times(**more):
        answer = ask(output=["when", "next"], **question, **weighing, **more)
        return [time for each in (*answer.when, answer.next) for time in each.seconds]

    whole = times()
    assert any(whole)
    for horizon in horizons:
        within = [None if time is None or time > horizon else time for time in whole]
        assert times(horizon=horizon) == pytest.approx(within, abs=TOLERANCE)


def test_a_stream_alerts_like_windows_that_carry_what_was_raised(model):
    frames, raised, seen = frames_of(model, tiny.CONTEXT + 25, 1, 0), frozenset(), set()
    if model.info.input == "features":
        frames = frames * 1000  # Enough to make an untrained network change its mind.
    stream = model.stream(fps=1, **EVERYTHING)
    for stop in range(1, len(frames) + 1):
        answer = stream.send(frames[stop - 1 : stop])
        first = max(stop - tiny.CONTEXT, 0)
        window = {"fps": 1, "offset": first, "raised": sorted(raised)}
        assert_same(answer, model.anticipate(frames[first:stop], **window, **EVERYTHING))
        assert all((alert.state == "raised") != (alert.name in raised) for alert in answer.alerts)
        raised = raised_after(raised, answer.alerts)
        seen |= {alert.state for alert in answer.alerts}
    assert len(seen) > 1


def test_batch_mates_with_other_questions_and_raised_watches_change_nothing(model):
    names = [watch["name"] for watch in WATCHES]
    questions = [EVERYTHING | {"raised": names[::n]} for n in (1, 2, 3, 99)]
    questions += [{"output": "when", "top_k": 2, "groups": GROUPS}, {"output": "next"}] * 2
    windows = [frames_of(model, 20, 1, seed) for seed in range(len(questions))]
    jobs = [
        Forecaster(model.engine, Question(**question)).job(
            observe_window(model.info, features=frames, fps=1)
        )
        for frames, question in zip(windows, questions, strict=True)
    ]
    run_round(jobs)
    for job, frames, question in zip(jobs, windows, questions, strict=True):
        assert_same(job.prediction, model.anticipate(frames, fps=1, **question))
