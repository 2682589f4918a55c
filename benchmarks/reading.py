"""How the time and memory to read a dataset, and to train on it, grow with its size.

python benchmarks/reading.py
"""

import multiprocessing
import resource
import tempfile
import time
from pathlib import Path

import numpy as np

from foreact.core.readers import read_dataset

# Breakfast's size: 1,712 recordings of about 2,100 frames in 7 segments, with 64 numbers a frame.
RECORDINGS, SEGMENTS, SEGMENT_FRAMES, FPS, WIDTH = 1712, 7, 300, 15, 64


def write(folder: Path, recordings: int) -> None:
    """The same recordings in both layouts. Files are links to one, to spare the disk."""
    frames = np.random.default_rng(0).random((SEGMENTS * SEGMENT_FRAMES, WIDTH), np.float32)
    np.save(folder / "one.npy", frames)
    (folder / "one.txt").write_text("".join(f"a{n}\n" * SEGMENT_FRAMES for n in range(SEGMENTS)))
    for part in ("features", "plain", "mstcn/groundTruth"):
        (folder / part).mkdir(parents=True)
    (folder / "mstcn/mapping.txt").write_text("".join(f"{n} a{n}\n" for n in range(SEGMENTS)))
    rows, seconds = ["video,start,end,action"], SEGMENT_FRAMES / FPS
    for take in range(recordings):
        (folder / f"features/take{take}.npy").hardlink_to(folder / "one.npy")
        (folder / f"mstcn/groundTruth/take{take}.txt").hardlink_to(folder / "one.txt")
        rows += [f"take{take},{n * seconds},{(n + 1) * seconds},a{n}" for n in range(SEGMENTS)]
    (folder / "plain/annotations.csv").write_text("\n".join(rows))


def read(path: Path) -> tuple[float, float]:
    began = time.process_time()
    read_dataset(path, fps=FPS, features=path.parent / "features")
    return time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def train(path: Path) -> tuple[float, float]:
    from foreact.training.config import make_config
    from foreact.training.train import train

    began = time.process_time()
    dataset = read_dataset(path, fps=FPS, features=path.parent / "features")
    train(dataset, make_config(max_steps=50), path.parent / "run")
    return time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    for scale in (1, 3, 10):
        gigabytes = scale * RECORDINGS * SEGMENTS * SEGMENT_FRAMES * WIDTH * 4 / 1e9
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder), scale * RECORDINGS)
            for work, layout in ((read, "plain"), (read, "mstcn"), (train, "plain")):
                with multiprocessing.get_context("spawn").Pool(1) as fresh:
                    seconds, megabytes = fresh.apply(work, [Path(folder, layout)])
                print(
                    f"{scale:2} x Breakfast, {gigabytes:.1f} GB of features, "
                    f"{work.__name__} {layout}: "
                    f"{seconds:.1f} s of CPU, {megabytes:.0f} MB at most"
                )


if __name__ == "__main__":
    main()
