"""How often `familiar` is below 0.01 on a test side: as it is, and with its input broken.

python -m benchmarks.familiar BUNDLE DATA FPS SPLIT [FEATURES]
"""

import sys

import numpy as np

import foreact

LOW = 0.01
SECONDS = 8
CUTS = 10
FAULTS = {
    "zeros": lambda frames, last: frames * 0,
    "frozen": lambda frames, last: frames * 0 + last,
    "times 1000": lambda frames, last: frames * 1000,
    "columns reversed": lambda frames, last: frames[:, ::-1],
}


def familiar(model, frames, every=1):
    """After every so many seconds of `frames`."""
    size = round(model.info.fps * every)
    with model.stream(fps=model.info.fps, horizon=model.info.step) as stream:
        answers = [stream.send(frames[n : n + size]) for n in range(0, len(frames), size)]
    return np.array([answer.familiar for answer in answers if answer])


def broken_features(model, recordings, random):
    size, frames = round(SECONDS * model.info.fps), [each.frames() for each in recordings]
    real = np.concatenate([familiar(model, rows) for rows in frames])
    print(f"real: {np.mean(real < LOW):.1%}")
    for name, fault in FAULTS.items():
        noticed = []
        for rows in frames:
            for cut in random.integers(size, len(rows) - size, CUTS):
                before, after = np.split(np.float32(rows[cut - size : cut + size]), 2)
                found = familiar(model, np.concatenate([before, fault(after, before[-1])]))
                noticed.append(found[-SECONDS:].min() < LOW)
        print(f"{name}: {np.mean(noticed):.0%}")


def shuffled_labels(model, recordings, random):
    rows, real, shuffled = np.eye(model.info.feature_dim, dtype=np.float32), [], []
    for each in recordings:
        first, stop, actions = random.permutation(each.segments).T
        real.append(familiar(model, rows[each.labels], every=5))
        shuffled.append(familiar(model, rows[actions.repeat(stop - first)], every=5))
    print(f"real: {np.mean(np.concatenate(real) < LOW):.1%}")
    for name, part in (("all moments", slice(None)), ("the last moment", slice(-1, None))):
        a, b = (np.concatenate([each[part] for each in side]) for side in (real, shuffled))
        print(f"AUROC over {name}: {np.mean(np.sign(a[:, None] - b)) / 2 + 0.5:.2f}")


def main(bundle, data, fps, split, features=None):
    dataset = foreact.read_dataset(data, fps=float(fps), split=split, features=features)
    study = broken_features if features else shuffled_labels
    study(foreact.load(bundle), dataset.test, np.random.default_rng(0))


if __name__ == "__main__":
    main(*sys.argv[1:])
