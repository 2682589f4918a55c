"""Small activities whose future is known."""

from dataclasses import replace

import numpy as np

from foreact.core.dataset import Dataset, Recording

ACTIONS = ("background", "take", "cut", "mix", "serve")
# "take" comes twice, so what follows it depends on more than the last action.
SCRIPT = (("background", 4), ("take", 6), ("cut", 12), ("take", 6), ("mix", 10), ("serve", 8))
FEATURE_DIM = 8
FPS = 2


def performance(name, script, random, *, features=False, jitter=0.1, fps=FPS):
    """One run through `script`, a sequence of (action, seconds)."""
    lengths = [max(round(seconds * fps * random.normal(1, jitter)), 1) for _, seconds in script]
    actions = [ACTIONS.index(action) for action, _ in script]
    labels = np.repeat(actions, lengths).astype(np.int32)
    stops = np.cumsum(lengths)
    frames = np.eye(FEATURE_DIM)[labels] + random.normal(0, 0.3, (len(labels), FEATURE_DIM))
    frames = frames.astype(np.float32)
    return Recording(
        name=name,
        subject=name,
        fps=fps,
        labels=labels,
        segments=np.stack([stops - lengths, stops, actions], 1),
        features=(lambda: frames) if features else None,
    )


def scripted(recordings=16, *, features=False, script=SCRIPT, seed=0, tests=4):
    random = np.random.default_rng(seed)
    made = [
        performance(f"take{seed}-{number:02}", script, random, features=features)
        for number in range(recordings + tests)
    ]
    return Dataset(
        actions=ACTIONS,
        train=tuple(made[:recordings]),
        test=tuple(made[recordings:]),
        feature_dim=FEATURE_DIM if features else None,
    )


def with_features(recordings, frames):
    """A dataset to train on, in which each recording has the same `frames`."""
    made = tuple(replace(each, features=lambda: frames) for each in recordings)
    return Dataset(actions=ACTIONS, train=made, test=(), feature_dim=made[0].frames().shape[1])


def with_tool(dataset):
    """With a second track, in which a "knife" is held from 2 s before "cut" until it ends."""

    def add(each):
        cuts = each.segments[each.segments[:, 2] == ACTIONS.index("cut")]
        held = (cuts - [2 * FPS, 0, 0]) * [1, 1, 0]
        return replace(each, parallel=held, widths=(len(ACTIONS), 1))

    return replace(dataset.changed(add), parallel=("knife",))


def write_mstcn(dataset, folder):
    """`dataset` in the MS-TCN layout, as split 1."""
    for part in ("groundTruth", "splits"):
        (folder / part).mkdir(parents=True)
    mapping = "".join(f"{number} {name}\n" for number, name in enumerate(dataset.actions))
    (folder / "mapping.txt").write_text(mapping)
    for side, recordings in (("train", dataset.train), ("test", dataset.test)):
        listed = "".join(f"{recording.name}.txt\n" for recording in recordings)
        (folder / "splits" / f"{side}.split1.bundle").write_text(listed)
        for recording in recordings:
            labels = "".join(f"{dataset.actions[label]}\n" for label in recording.labels)
            (folder / "groundTruth" / f"{recording.name}.txt").write_text(labels)
            if recording.features is not None:
                (folder / "features").mkdir(exist_ok=True)
                np.save(folder / "features" / f"{recording.name}.npy", recording.features().T)
    return folder
