"""How the time and memory to read a dataset, and to train on it, grow with its size.

python benchmarks/reading.py              datasets of arrays
python benchmarks/reading.py log [MB]     one CSV log, of 1,000 MB and of a tenth of that
"""

import multiprocessing
import resource
import sys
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


def write_log(folder: Path, megabytes: int) -> None:
    """Nine sensors at 100 Hz, with jitter and 1 row in 20 lost."""
    import pyarrow as pa
    import pyarrow.csv

    (folder / "features").mkdir()
    rng, done = np.random.default_rng(0), 0
    readings = {f"x{n}": rng.normal(size=100_000).round(6) for n in range(9)}
    with (folder / "features/log.csv").open("wb") as file:
        while file.tell() < megabytes * 1e6:
            times = (done + np.arange(100_000) + rng.uniform(-0.2, 0.2, 100_000)) / 100
            table = pa.table({"time": times.round(4), **readings}).filter(
                rng.random(100_000) > 0.05
            )
            pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=not done))
            done += 100_000
    (folder / "annotations.csv").write_text(f"video,start,end,action\nlog,0,{done / 100},a\n")


def read_log(folder: Path, bare: bool) -> tuple[float, float, float]:
    import pyarrow.csv

    import foreact.core.readers.logs  # noqa: F401 - loading it is not reading

    pyarrow.array([0.0])  # Arrow loads pandas at its first array, if that is installed.
    began, working = time.perf_counter(), time.process_time()
    pyarrow.csv.read_csv(folder / "features/log.csv") if bare else read_dataset(folder)
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return time.perf_counter() - began, time.process_time() - working, memory


def logs(megabytes: int = 1000) -> None:
    for size in (megabytes // 10, megabytes):
        with tempfile.TemporaryDirectory() as folder:
            write_log(Path(folder), size)
            for name, bare in (("Arrow's bare parse", True), ("read_dataset", False)):
                with multiprocessing.get_context("spawn").Pool(1) as fresh:
                    seconds, cpu, memory = fresh.apply(read_log, [Path(folder), bare])
                print(f"{size} MB, {name}: {seconds:.2f} s, {cpu:.2f} s of CPU, {memory:.0f} MB")


def arrays() -> None:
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
    logs(*map(int, sys.argv[2:])) if sys.argv[1:2] == ["log"] else arrays()
