"""Models and recordings whose scores can be worked out by hand."""

import numpy as np

from foreact.core.dataset import UNLABELLED, Recording
from foreact.core.info import END
from foreact.core.manifest import Calibration, Footprint, Manifest, Provenance, Ring
from foreact.core.readers.labels import runs
from foreact.runtime import Model
from foreact.runtime.engine import Engine


class Echo:
    """A back end that expects the last step's action for ever, and the next in line to begin."""

    device = "cpu"

    def __init__(self, sure):
        self.sure = sure

    def run(self, graph, inputs):
        if graph != "answer":
            return inputs
        last, horizons, times = inputs
        now = np.pad(last[:, 0], [(0, 0), (0, 1)])
        streams, actions = now.shape
        at = now * self.sure + (1 - now) * (1 - self.sure) / (actions - 2)
        at = np.tile(at[:, None, None], (1, *times.shape[1:], 1))
        begins = np.tile(np.roll(now, 1, axis=1)[:, None] * self.sure, (1, horizons.shape[1], 1))
        start = np.tile(horizons[..., None] / 2, (streams, 1, actions))
        return [now, at, begins, start]


class Hurried:
    """A back end with a whole forecast: the next action in line begins at any time within 4 s, the
    activity ends within 20 s, and each parallel action begins within 4 s with a chance of 0.25."""

    device = "cpu"
    knots = (0, 4, 20, 4000)
    tensors = ("current", "at", "onset", "change", "next")

    def __init__(self, actions):
        self.actions = actions

    def run(self, graph, inputs):
        if graph != "answer":
            return inputs
        main, flags = np.split(inputs[0][:, 0], [self.actions], axis=1)
        now, following = (np.pad(each, [(0, 0), (0, 1)]) for each in (main, np.roll(main, 1, 1)))
        change = np.tile(np.float32([0, 1, 1, 1]), (len(now), 1))
        onset = np.hstack([following, np.full_like(flags, 0.25)])[:, None] * change[..., None]
        onset[..., self.actions] = 0, 0.2, 1, 1
        return [np.hstack([now, flags]), now[:, None].repeat(4, 1), onset, change, following]


def hurried(actions, parallel=(), **fields):
    forms = {"knots": Hurried.knots, "tensors": Hurried.tensors}
    return echo(actions, backend=Hurried(len(actions)), parallel=parallel, **forms, **fields)


def echo(
    actions, *, sure=0.8, backend=None, trained_on=(), validated_on=(), held_out=(), **signature
):
    fields = {"input": "labels", "step": 1, "context": 4000, "max_horizon": 4000, **signature}
    width = len(actions) + len(fields.get("parallel", ()))
    manifest = Manifest(
        name="echo",
        version="1",
        family="echo",
        actions=(*actions, END),
        feature_dim=width,
        fps=1,
        rings=(Ring(name="last", width=width, answer_rows=1),),
        footprint=Footprint(step=1, horizon=1, time=1),
        balance=(1.0,) * (len(actions) + 1),
        calibration=Calibration(),
        files={},
        training=Provenance(
            trained_on=tuple(each.fingerprint for each in trained_on),
            validated_on=tuple(each.fingerprint for each in validated_on),
            held_out=tuple(each.fingerprint for each in held_out),
        ),
        **fields,
    )
    return Model(Engine(manifest, backend or Echo(sure)))


def spelled(text, actions="abc", *, name="one", fps=1.0, **fields):
    """A recording with a letter for each frame's action, or `?` where it is unlabelled."""
    labels = np.array([UNLABELLED if a == "?" else actions.index(a) for a in text], np.int32)
    fields = {"segments": runs(labels), **fields}
    return Recording(name=name, subject=name, fps=fps, labels=labels, **fields)
