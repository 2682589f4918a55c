"""Someone else's method goes through the same scorers as a bundle."""

import numpy as np
import orjson
import pytest

import foreact
from foreact.core.dataset import Dataset
from tests import synthetic
from tests.evaluation.known import hurried, spelled


class Caller:
    """A model that can only be asked as any caller would, and answers in JSON."""

    def __init__(self, model):
        self.info, self._model = model.info, model

    def anticipate(self, *frames, **question):
        return orjson.loads(orjson.dumps(self._model.anticipate(*frames, **question).fields()))


def numbers(value):
    if isinstance(value, dict | list | tuple):
        inner = value.values() if isinstance(value, dict) else value
        return [number for each in inner for number in numbers(each)]
    return [value]


def assert_same_through_anticipate(model, data, protocol, **settings):
    own, theirs = (
        foreact.evaluate(each, data, protocol, **settings).model_dump(exclude={"by_threshold"})
        for each in (model, Caller(model))
    )
    assert numbers(theirs) == pytest.approx(numbers(own), abs=1e-3)


CASES = {
    "online": {"horizon": [2, 9], "threshold": 0.3},
    "timing": {},
    "alerts": {"lead": 4, "threshold": 0.2},
    "dense": {},
    "next-action": {},
}


@pytest.mark.parametrize("protocol", CASES)
def test_a_bundle_scores_as_the_answers_that_a_caller_gets(trained, protocol):
    data = synthetic.scripted(3, seed=1, tests=1)
    assert_same_through_anticipate(foreact.load(trained), data, protocol, **CASES[protocol])


@pytest.mark.parametrize("protocol", ["online", "timing"])
def test_so_does_a_feature_model(bundle, protocol):
    data = synthetic.scripted(3, features=True, tests=1)
    model = foreact.load(bundle(input="features"))
    assert_same_through_anticipate(model, data, protocol, **CASES[protocol])


@pytest.mark.parametrize("protocol", CASES)
def test_so_does_a_model_of_several_tracks_with_short_steps(protocol):
    recording = spelled("??aaaaaaabbbbbbbcc?caaaa", fps=1.5, parallel=np.array([[3, 9, 0]]))
    data = Dataset(
        actions=tuple("abc"), parallel=("x",), train=(), test=(recording,), feature_dim=None
    )
    model = hurried("abc", ("y", "x"), step=0.5)
    assert_same_through_anticipate(model, data, protocol, **CASES[protocol])


class Fixed:
    def __init__(self, answer):
        self.answer = answer

    def anticipate(self, **question):
        return self.answer


def span(action, end):
    return {"timeline": [{"action": action, "start": 0, "end": end, "probability": 1}]}


@pytest.mark.parametrize(
    ("method", "protocol", "cause"),
    [
        (object(), "dense", "an object with anticipate"),
        (Fixed(["cut"]), "dense", "a Prediction or a dict"),
        (Fixed({"timeline": [{"action": "cut"}]}), "dense", "timeline.0.start"),
        (Fixed(span("cut", 1)), "dense", "got one of 1 s"),
        (Fixed(span("kut", 99)), "dense", "'kut'"),
        (Fixed(span("cut", 99)), "online", "`at`"),
        (Fixed(span("cut", 99)), "timing", "`next`"),
        (Fixed(span("cut", 99)), "next-action", "`set`"),
    ],
)
def test_an_answer_that_cannot_be_scored_is_named(method, protocol, cause):
    with pytest.raises(foreact.ForeactError, match=cause):
        foreact.evaluate(method, synthetic.scripted(1, tests=1), protocol)
