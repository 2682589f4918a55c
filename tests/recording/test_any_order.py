"""Clients that share ids act in a random order: what is read back is what was acknowledged."""

import shutil
import time
from dataclasses import dataclass, field

import numpy as np
import pytest

from foreact.core.info import ModelInfo
from foreact.core.question import Segment
from foreact.core.readers import read_dataset
from foreact.core.recording.recorder import Recorder

MODEL = ModelInfo(
    name="line", version="1", device="cpu", family="tos", input="features", actions=("x", "y"),
    feature_dim=2, fps=1, step=1, context=6, max_horizon=6,
)  # fmt: skip


@dataclass(eq=False)
class Activity:
    """Each frame is the activity's number and then its own, so it says where it belongs."""

    number: int
    stream: str
    labels: list = field(default_factory=list)
    ended: bool = False

    def frames(self, first, stop):
        return np.array([(self.number, at) for at in range(first, stop)], np.float32)


class Client:
    """It resumes as docs/protocol.md says. Only some name their activities."""

    def __init__(self, world):
        self.world, self.random = world, world.random
        self.stream, self.names = (
            self.random.choice(["line-3", "line-4"]),
            self.random.random() < 0.5,
        )
        self.activity = world.begin(self.stream)
        self.reconnect()

    def token(self, activity):
        return str(activity.number) if self.names else None

    def reconnect(self):
        answered = len(self.activity.labels)
        offset = max(answered - MODEL.context_steps, 0)
        self.connection = self.random.choice(self.world.replicas).open(
            MODEL, stream=self.stream, activity=self.token(self.activity), fps=1, offset=offset,
            answer_from=answered,
        )  # fmt: skip
        if answered:
            self.connection.append(self.activity.frames(offset, answered))

    def say(self, *messages):
        """Sometimes the replies are lost, and the messages go again on another connection."""
        # An unnamed activity's first message, sent again, cannot be told from a new run.
        if self.random.random() < 0.25 and (self.names or self.activity.labels):
            for message in messages:
                message(self.connection)
            self.reconnect()
        assert all(message(self.connection) for message in messages)

    def send(self):
        first, count = len(self.activity.labels), self.random.integers(1, 15)
        self.say(lambda to: to.append(self.activity.frames(first, first + count)))
        self.activity.labels += ["?"] * count

    def truth(self):
        if labels := self.activity.labels:
            start, end = sorted(self.random.choice(len(labels) + 1, 2, replace=False).tolist())
            action = f"{self.random.choice(['x', 'y'])}{self.activity.number}"
            self.say(lambda to: to.truth([Segment(action=action, start=start, end=end)]))
            labels[start:end] = [action] * (end - start)

    def reset(self):
        following = self.world.begin(self.stream)
        messages = [lambda to: to.reset(activity=self.token(following))]
        if self.names:  # Frames sent ahead of the reply.
            messages.append(lambda to: to.append(following.frames(0, 2)))
            following.labels = ["?"] * 2
        self.say(*messages)
        self.activity.ended, self.activity = True, following


class World:
    def __init__(self, folder, seed):
        self.folder, self.random = folder, np.random.default_rng(seed)
        self.replicas = [Recorder(folder / name) for name in ("one", "one", "two")]
        self.activities, self.names, self.moved = [], {}, set()
        self.clients = [Client(self) for _ in range(4)]

    def begin(self, stream):
        self.activities.append(Activity(len(self.activities), stream))
        return self.activities[-1]

    def act(self):
        at = self.random.integers(len(self.clients))
        action = self.random.choice(["send", "send", "truth", "reconnect", "reset", "leave"])
        if action == "leave":
            self.clients[at] = Client(self)
        else:
            getattr(self.clients[at], action)()

    def check(self):
        for replica in self.replicas:
            while replica.writer._queued_bytes:
                replica.writer.hurry()
                time.sleep(0.001)
        dataset = read_dataset(self.folder, split="all")
        read = {int(each.frames()[0, 0]): each for each in dataset.train}
        kept = [each for each in self.activities if each.labels and each not in self.moved]
        assert len(dataset.train) == len(kept)
        for activity in kept:
            recording = read[activity.number]
            assert np.array_equal(recording.frames(), activity.frames(0, len(activity.labels)))
            assert [[*dataset.actions, "?"][at] for at in recording.labels] == activity.labels
            assert recording.ended == activity.ended
            assert recording.name == self.names.setdefault(activity, recording.name)
            assert recording.name.startswith(f"{activity.stream}@")

    def annotate_and_move_one_away(self, archive):
        live = {client.activity for client in self.clients}
        if not (over := [each for each in self.names if each not in live | self.moved]):
            return
        self.moved.add(oldest := over[0])
        with (self.folder / "one/annotations.csv").open("a") as table:
            table.write(f"{self.names[oldest]},0,1,moved\n")
        for frames in list(self.folder.rglob("*.frames")):
            if np.fromfile(frames, "<f4", 1).tolist() == [oldest.number]:
                shutil.move(frames.with_suffix(".jsonl"), archive)
                shutil.move(frames, archive)


@pytest.mark.parametrize("seed", range(5))
def test_what_is_read_back_is_what_was_acknowledged(tmp_path, seed):
    world = World(tmp_path / "recorded", seed)
    for _ in range(5):
        for _ in range(30):
            world.act()
        world.check()
        world.annotate_and_move_one_away(tmp_path)
    world.check()
    assert world.moved
    for replica in world.replicas:
        replica.close()
