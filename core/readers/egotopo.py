"""EPIC-KITCHENS-55 and EGTEA Gaze+ as ego-topo splits them. The actions are the verbs.

`train_S1.csv` and `val_S1.csv` have a segment a line: video, start frame, stop frame, verb, noun.
`train_S1_nframes.csv` and `val_S1_nframes.csv` have each video's length.
"""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from foreact.core.dataset import Dataset, Recording
from foreact.core.errors import quoted
from foreact.core.readers.epic import TRACKS, class_names, wants_nouns
from foreact.core.readers.features import column_names, feature_dim, pair
from foreact.core.readers.labels import BACKGROUND, paint
from foreact.core.readers.options import Options
from foreact.core.readers.problems import Problems, at, read_lines
from foreact.core.readers.splits import ALL, choose_split, subjects_from_names
from foreact.core.readers.tracks import choose_track, name_parallel
from foreact.core.rows import Rows

MAX_FRAMES, MAX_CLASS = 10**8, 10**4


class Video(NamedTuple):
    frames: int
    segments: NDArray[np.int64]
    """[N, 4] of first frame, stop frame, verb and noun, by first frame."""


def recognises(path: Path) -> bool:
    return bool(list_splits(path))


def list_splits(path: Path) -> list[str]:
    files = [*path.glob("train_*_nframes.csv"), *path.glob("train_S[0-9].csv")]
    return sorted({file.stem[6:].removesuffix("_nframes") for file in files})


def read(path: Path, options: Options) -> Dataset:
    fps, problems = options.rate(path), Problems()
    split = choose_split(path, list_splits(path), options.split)
    scale = fps / (options.label_fps or fps)
    train, test = (
        _read_side(path, f"{side}_{split}", scale, options, problems) for side in ("train", "val")
    )
    videos = train | test
    for name in sorted(train.keys() & test.keys()):
        problems.add(path, f"split {split} trains and tests on {quoted(name)}")
    lengths = {name: video.frames for name, video in videos.items()}
    features, notes = pair(lengths, fps, options, problems), options.notes
    problems.check()

    highest = np.concatenate([video.segments for video in videos.values()]).max(axis=0, initial=0)
    names = {
        track: _names(path, track, int(most) + 1)
        for track, most in zip(TRACKS, highest[2:], strict=True)
    }
    verbs, nouns = map(len, names.values())
    tracked = wants_nouns(options)
    main = choose_track(path, names, options) if tracked else TRACKS[0]
    actions = (*names[main], BACKGROUND)
    parallel = tuple(name_parallel(names, main, options).values()) if tracked else ()
    own, other = (2, 3) if main == TRACKS[0] else (3, 2)
    multi_hot = options.features is None and not options.labels_only and not tracked
    if multi_hot:
        notes.append("without features, the frames are the verbs and nouns of finished segments")
    if options.split != ALL:
        notes.append(f"the split is by train_{split}.csv and val_{split}.csv")
    subjects = subjects_from_names(videos)

    def recording(name: str) -> Recording:
        frames = features[name].shape[0] if features else lengths[name]
        rows = videos[name].segments[videos[name].segments[:, 0] < frames]
        rows[:, 1] = np.minimum(rows[:, 1], frames)
        past = partial(_finished, videos[name], verbs, nouns, max(round(fps), 1))
        return Recording(
            name=name,
            subject=subjects[name],
            fps=fps,
            labels=paint(rows[:, [0, 1, own]], frames, len(actions) - 1),
            segments=rows[:, [0, 1, own]],
            parallel=rows[: None if tracked else 0, [0, 1, other]],
            widths=(len(actions), len(parallel)),
            features=past if multi_hot else features.get(name),
        )

    return Dataset(
        actions=actions,
        parallel=parallel,
        split=split,
        train=tuple(map(recording, train)),
        test=tuple(map(recording, test)),
        feature_dim=verbs + nouns if multi_hot else feature_dim(features),
        columns=column_names(features),
    )


def _names(path: Path, kind: str, used: int) -> list[str]:
    listed = class_names(path, kind)
    return [listed.get(str(n), f"{kind}_{n}") for n in range(max(len(listed), used))]


def _finished(video: Video, verbs: int, nouns: int, shown: int) -> Rows:
    """Multi-hot frames [T, verbs + nouns]. A segment shows from its last frame, for `shown` frames.

    So the frames before a cut hold the segments that have ended by then, and no others.
    """
    frames = np.zeros((video.frames, verbs + nouns), np.uint8)
    for _, stop, verb, noun in video.segments.tolist():
        frames[stop - 1 : stop - 1 + shown, [verb, verbs + noun]] = 1
    return frames


def _read_side(
    path: Path, side: str, scale: float, options: Options, problems: Problems
) -> dict[str, Video]:
    """`scale` turns the files' frame numbers into the dataset's."""
    limits = [MAX_FRAMES, MAX_FRAMES, MAX_CLASS, MAX_CLASS]
    listed, file = _read_rows(path / f"{side}.csv", limits, problems), path / f"{side}_nframes.csv"
    if file.exists():
        ends = [(frames, name) for _, name, (frames,) in _read_rows(file, [MAX_FRAMES], problems)]
    else:
        # A row of totals would pass for a video, but these are all numbered.
        ends = sorted((numbers[1], name) for _, name, numbers in listed if not name.isalpha())
        options.notes.append(f"without {file.name}, each video ends with its last segment")
    lengths = {name: max(round(frames * scale), 1) for frames, name in ends}
    segments: dict[str, list[tuple[int, ...]]] = {name: [] for name in sorted(lengths)}
    for where, name, (start, stop, *classes) in listed:
        if name not in lengths:
            problems.add(where, f"found no length for {quoted(name)} in {side}_nframes.csv")
        elif stop <= start:
            problems.add(where, f"expected a stop after the start {start}, got {stop}")
        else:
            first = round(start * scale)
            segments[name].append((first, max(round(stop * scale), first + 1), *classes))
    for rows in segments.values():
        rows.sort(key=lambda row: (row[0], -row[1], *row[2:]))
    return {
        name: Video(lengths[name], np.array(rows, np.int64).reshape(-1, 4))
        for name, rows in segments.items()
    }


def _read_rows(
    path: Path, limits: list[int], problems: Problems
) -> list[tuple[str, str, list[int]]]:
    """Each line's place, its video less the folder, and a whole number within each limit."""
    rows = []
    for line, text in read_lines(path):
        if not (cells := text.translate(str.maketrans(',;"', "   ")).split()):
            continue
        numbers = [int(cell) for cell in cells[1:] if cell.isdecimal() and len(cell) < 12]
        if len(cells) - 1 == len(numbers) == len(limits) and all(map(int.__le__, numbers, limits)):
            rows.append((at(path, line), cells[0].rpartition("/")[2], numbers))
        else:
            expected = f"a video and {len(limits)} whole numbers"
            problems.add(at(path, line), f"expected {expected}, got {quoted(text)}")
    if not rows:
        problems.add(path, "expected a video and its numbers on each line, found none")
    return rows
