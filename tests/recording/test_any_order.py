"""Clients that share ids act in a random order: what is read back is what was acknowledged."""

import shutil
from contextlib import ExitStack
from dataclasses import dataclass, field

import numpy as np

from foreact.core.readers import read_dataset
from tests import synthetic, tiny
from tests.server.talk import stream
from tests.servers import eventually, serving


@dataclass(eq=False)
class Activity:
    """Each frame is the activity's number and then its own, so it says where it belongs."""

    number: int
    stream: str
    labels: list = field(default_factory=list)
    ended: bool = False

    def frames(self, first, stop):
        frames = np.zeros((stop - first, synthetic.FEATURE_DIM), np.float32)
        frames[:, 0], frames[:, 1] = self.number, range(first, stop)
        return frames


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
        return {"activity": str(activity.number)} if self.names else {}

    def reconnect(self):
        """The old connection stays open, as one does whose network has failed."""
        answered = len(self.activity.labels)
        offset = max(answered - tiny.CONTEXT, 0)
        start = {"stream": self.stream, "offset": offset, "answer_from": answered}
        replica = self.random.choice(self.world.replicas)
        self.talk = self.world.sockets.enter_context(
            stream(replica, **start, **self.token(self.activity))
        )
        if answered:
            self.acknowledged(self.activity.frames(offset, answered))

    def acknowledged(self, *messages):
        for message in messages:
            self.talk.send(message)
        for _ in messages:
            assert not self.talk.reply().keys() & {"error", "recorded"}

    def say(self, *messages):
        """Sometimes the replies are lost, and the messages go again on another connection."""
        # An unnamed activity's first message, sent again, cannot be told from a new run.
        if self.random.random() < 0.25 and (self.names or self.activity.labels):
            self.acknowledged(*messages)
            self.talk.socket.close_socket()
            self.reconnect()
        self.acknowledged(*messages)

    def send(self):
        first, count = len(self.activity.labels), self.random.integers(1, 40)
        self.say(self.activity.frames(first, first + count))
        self.activity.labels += ["?"] * count

    def truth(self):
        if labels := self.activity.labels:
            start, end = sorted(self.random.choice(len(labels) + 1, 2, replace=False).tolist())
            action = f"{self.random.choice(['x', 'y'])}{self.activity.number}"
            self.say(
                {"type": "truth", "segments": [{"action": action, "start": start, "end": end}]}
            )
            labels[start:end] = [action] * (end - start)

    def reset(self):
        following = self.world.begin(self.stream)
        messages = [{"type": "reset", **self.token(following)}]
        if self.names:  # Frames sent ahead of the reply.
            messages.append(following.frames(0, 2))
            following.labels = ["?"] * 2
        self.say(*messages)
        self.activity.ended, self.activity = True, following


class World:
    def __init__(self, folder, replicas, sockets, seed):
        self.folder, self.replicas, self.sockets = folder, replicas, sockets
        self.random = np.random.default_rng(seed)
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

    def await_the_disks(self):
        """A replica writes in order, so a new stream's frames show that all before are there."""
        for replica in self.replicas:
            with stream(replica, stream=(last := self.begin("last")).stream) as talk:
                talk(last.frames(0, 1))
            last.labels = ["?"]
            eventually(lambda last=last: self.files_of(last))

    def files_of(self, activity):
        files = self.folder.rglob("*.frames")
        return [it for it in files if np.fromfile(it, "<f4", 1).tolist() == [activity.number]]

    def check(self):
        self.await_the_disks()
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
        for frames in self.files_of(oldest):
            shutil.move(frames.with_suffix(".jsonl"), archive)
            shutil.move(frames, archive)


def test_what_is_read_back_is_what_was_acknowledged(bundle, tmp_path):
    folder, model = tmp_path / "recorded", bundle(input="features")
    with ExitStack() as servers, ExitStack() as sockets:
        replicas = [
            servers.enter_context(serving(model, options=["--record", folder / name]))
            for name in ("one", "one", "two")
        ]
        world = World(folder, replicas, sockets, seed=0)
        for _ in range(8):
            for _ in range(60):
                world.act()
            world.check()
            world.annotate_and_move_one_away(tmp_path)
        world.check()
    assert world.moved
