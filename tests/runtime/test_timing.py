"""`when`, `next` and several outputs at once, on forecasts that are known exactly."""

import numpy as np
import orjson
import pytest
from pytest import approx

from foreact.core.errors import InputError
from foreact.core.info import END
from foreact.core.input.steps import Observation
from foreact.core.prediction import read_prediction
from foreact.core.question import MAX_WATCHES, Question
from foreact.runtime import EMBEDDED, decode, load
from foreact.runtime.curves import Curves, Members
from foreact.runtime.forecaster import Forecaster
from foreact.runtime.job import run_round
from foreact.runtime.sweep import sweep
from tests.compare import assert_same
from tests.runtime.told import NAMES, frame, told

NOW = frame(take=(0.6, 10, 20), cut=(0.3, 10, 20), end=(0.1, 10, 20), hold=(0.5, 0, 40))
OUTPUTS = ["timeline", "set", "at", "when", "next"]


def ask(now=NOW, **question):
    return told().anticipate(now, fps=1, **question)


def watching(count=1, **changes):
    return [{"name": f"w{n}", "actions": ["cut"], "lead": 8} | changes for n in range(count)]


def test_when_gives_the_time_by_which_each_chance_is_reached():
    take, hold = ask(actions=["take", "left/hold"], quantiles=[0.3, 0.15, 0.9]).when
    assert (take.action, take.probability) == ("take", approx(0.6))
    assert take.seconds == approx([15, 12.5, None])
    assert (hold.action, hold.seconds) == ("left/hold", approx([24, 12, None]))
    [sooner] = ask(actions=["take"], quantiles=[0.3, 0.15], horizon=14).when
    assert (sooner.probability, sooner.seconds) == (approx(0.24), approx([None, 12.5]))


def test_when_answers_for_the_likeliest_unless_it_is_given_names():
    def names(**question):
        return [countdown.action for countdown in ask(output="when", **question).when]

    groups = {"tools": ["take", "cut"]}
    assert names(top_k=4) == ["take", "left/hold", "cut", END]
    assert names(top_k=2, exclude=["take"]) == ["left/hold", "cut"]
    assert names(groups=groups) == names(groups=groups, actions=["tools"]) == ["tools"]
    assert names(groups=groups, actions=["mix"]) == ["mix", "tools"]
    assert names(groups=groups, top_k=1) == ["take", "tools"]


def test_a_group_adds_what_may_come_next_and_takes_another_track_as_independent():
    groups = {"next": ["take", "cut", "take"], "both": ["take", "left/hold"], "one": ["cut"]}
    chances = [countdown.probability for countdown in ask(groups=groups).when]
    assert chances == approx([0.9, 1 - 0.4 * 0.5, 0.3], abs=1e-6)


def test_any_group_rises_and_lies_between_its_likeliest_action_and_their_sum():
    random = np.random.default_rng(0)
    onset = np.sort(random.random((200, 9, 6)) ** 3, axis=1).astype(np.float32)
    onset[::2, -3:, 0] = 1
    follows = random.dirichlet(np.full(5, 0.1), 200).astype(np.float32)
    change = np.minimum(np.sort(random.random((200, 9)) * 1.5), 1).astype(np.float32)
    tensors = {"current": None, "at": None, "onset": onset, "change": change, "next": follows}
    groups = [[0], [0, 1], [2, 5], range(6)]
    begun = Curves(range(9), tensors).groups(Members(groups))
    assert np.diff(begun, axis=1).min() > -1e-5
    for place, group in enumerate(groups):
        assert (begun[..., place] >= onset[..., group].max(2) - 1e-5).all()
        assert (begun[..., place] <= onset[..., group].sum(2) + 1e-5).all()


def test_next_says_when_the_action_ends_and_what_follows():
    coming = ask(output="next", top_k=3).next
    assert coming.seconds == approx([11, 15, 19])
    assert [guess.action for guess in coming.actions] == ["take", "cut", END]
    rest = ask(output="next", top_k=1, exclude=["take"], horizon=12).next
    assert rest.seconds == approx([11, None, None])
    assert (rest.actions[0].action, rest.actions[0].probability) == ("cut", approx(0.75))


def test_a_set_starts_at_the_median_given_that_the_action_begins():
    def starts(model, **question):
        onsets = model.anticipate(NOW, fps=1, output="set", **question).set
        return {onset.action: onset.start for onset in onsets}

    assert starts(told(), horizon=60) == approx({"take": 15, "left/hold": 20})
    assert starts(told(set_threshold=0.2), horizon=14) == approx({"take": 12})


@pytest.mark.parametrize("more", [{}, {"balanced": True, "exclude": ["take"]}])
def test_several_outputs_are_those_of_separate_questions(more):
    together = ask(output=OUTPUTS, horizon=[30, 5], **more)
    for output in OUTPUTS:
        alone = ask(output=output, horizon=[30, 5] if output == "at" else 30, **more)
        assert getattr(together, output) == getattr(alone, output)
    assert together.familiar == 0.25 and together.alerts is None
    assert read_prediction(orjson.loads(orjson.dumps(together.fields()))) == together


def test_a_model_that_answers_given_times_also_takes_several_outputs(bundle):
    model, frames = load(bundle("tos", "paper", "features")), np.eye(8)
    together = model.anticipate(frames, fps=1, output=OUTPUTS[:3], horizon=[30, 5], top_k=3)
    for output in OUTPUTS[:3]:
        horizon = [30, 5] if output == "at" else 30
        alone = model.anticipate(frames, fps=1, output=output, horizon=horizon, top_k=3)
        assert_same(getattr(together, output), getattr(alone, output))
    for question in ({"output": "when"}, {"output": ["at", "next"]}, {"watch": watching()}):
        with pytest.raises(InputError, match=r"answers only timeline, set, at, not .*`online`"):
            model.anticipate(frames, fps=1, **question)


@pytest.mark.parametrize("more", [{}, {"balanced": True, "exclude": ["pour_milk"]}])
def test_the_short_cuts_for_many_actions_change_no_answer(monkeypatch, more):
    model, past = (
        load("breakfast-tos"),
        {"labels": ["SIL", "take_bowl", "pour_cereals"], "fps": 0.3},
    )
    plain = model.anticipate(**past, output=OUTPUTS, horizon=90.5, **more)
    monkeypatch.setattr(decode, "MANY_ACTIONS", 0)
    assert len(plain.timeline) > 1
    assert_same(model.anticipate(**past, output=OUTPUTS, horizon=90.5, **more), plain)


def test_a_sweep_gives_every_step_of_every_recording_in_order():
    random = np.random.default_rng(0)
    chances = [random.random(steps) for steps in (70, 0, 1, 2100, 32)]
    recordings = [np.array([frame(cut=(p, 1, 2))[0] for p in each]) for each in chances]
    found = [[] for _ in chances]
    for number, steps, each in sweep(told().engine, recordings, Question(horizon=5, output="set")):
        assert steps[0] == len(found[number])
        found[number] += each.begins[:, 0, 2].tolist()
    assert found == [approx(each.tolist()) for each in chances]


def test_a_long_answer_is_decoded_over_several_rounds():
    horizons, model = np.linspace(1, 60, 1024).tolist(), told()
    question = Question(horizon=horizons, output=["at", "next"])
    job = Forecaster(model.engine, question).job(Observation(NOW, None, 1))
    run_round([job])
    assert not job.done
    answer = job.run().prediction
    assert [moment.horizon for moment in answer.at] == horizons
    assert answer.at[-1:] == ask(horizon=60, output="at").at and answer.next


def test_a_long_when_is_decoded_over_several_rounds():
    groups, quantiles = {f"g{n}": [NAMES[n % 4]] for n in range(90)}, np.linspace(0.01, 0.99, 100)
    fields = {"output": "when", "quantiles": quantiles.tolist()}
    job = Forecaster(told().engine, Question(groups=groups, **fields)).job(
        Observation(NOW, None, 1)
    )
    run_round([job])
    assert not job.done
    pieces = [ask(groups={name: group}, **fields).when[0] for name, group in groups.items()]
    assert job.run().prediction.when == pieces


def test_questions_that_differ_only_in_what_is_raised_share_a_plan():
    engine = told().engine
    questions = (Question(watch=watching(), raised=raised) for raised in (None, [], ["w0"]))
    assert len({engine.plan(question) for question in questions}) == 1


@pytest.mark.parametrize(
    ("question", "cause"),
    [
        ({"actions": ["fry"]}, "actions: expected actions of this model, got 'fry'"),
        ({"groups": {"hot": ["fry"]}}, "group 'hot': expected actions of this model, got 'fry'"),
        ({"groups": {"hot": []}}, "groups.hot: .* at least 1"),
        ({"watch": watching(actions=["fry"]), "groups": {"a": ["cut"]}}, "`groups`, got 'fry'"),
        ({"output": "when", "quantiles": [0.5, 1]}, "quantiles: .* above 0 and below 1"),
        ({"output": "when", "quantiles": [float("nan")]}, "quantiles: .* above 0 and below 1"),
        ({"watch": watching(lead=61)}, "watch 'w0': lead: .* max_horizon of 60 s, got 61"),
        ({"watch": watching(threshold=0)}, "threshold: input should be greater than 0"),
        ({"watch": watching(MAX_WATCHES + 1)}, "watch: .* at most 1024"),
        ({"watch": watching(1000, actions=["g"]), "groups": {"g": ["cut"] * 99}}, "at most 65536"),
        ({"watch": watching(2, name="same")}, "'same' twice"),
        ({"watch": watching(), "raised": ["w1"]}, "raised: expected names from `watch`, got 'w1'"),
        ({"output": []}, "output: expected at least one"),
        ({"output": "later"}, "output: expected one of"),
        ({"output": ["set", "at"]}, "horizon is required"),
    ],
)
def test_a_bad_question_is_refused_with_its_cause(question, cause):
    with pytest.raises(InputError, match=cause):
        ask(**question)


@pytest.mark.parametrize("name", EMBEDDED)
@pytest.mark.parametrize("horizon", [0.5, 9, 60])
def test_a_forecast_that_ends_early_answers_like_a_whole_one(name, horizon):
    model, whole = load(name), load(name)
    past, run = {"labels": ["SIL", "take_bowl"], "fps": 0.3}, whole.engine.backend.run
    every = np.float32([[whole.manifest.knots[1:]]])
    whole.engine.backend.run = lambda graph, inputs: run(
        graph, [*inputs[:-1], every] if graph == "answer" else inputs
    )
    watch = [{"name": "late", "actions": ["pour_milk"], "lead": 40, "threshold": 0.01}]
    for more in ({}, {"watch": watch}, {"balanced": True}):
        question = {"output": OUTPUTS, "horizon": horizon, **more}
        assert_same(model.anticipate(**past, **question), whole.anticipate(**past, **question))
