"""The labels of recorded streams: `truth` messages, and then the user's rows over them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, groupby, pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from foreact.core.dataset import UNLABELLED
from foreact.core.info import END, Signature
from foreact.core.readers.annotations import Annotation, in_order
from foreact.core.readers.labels import UNKNOWN, runs, tidy
from foreact.core.readers.options import Options
from foreact.core.readers.tracks import choose_track, name_parallel
from foreact.core.recording.activities import Stretch
from foreact.core.recording.format import PartHeader

Labelled = tuple[NDArray[np.int32], NDArray[np.int64]]
"""A recording's label for each frame, and its parallel segments."""


class _Spellings:
    """Numbers each action as it comes. Case does not count, unless a model tells the two apart."""

    def __init__(self, actions: Iterable[str], parallel: Iterable[str]) -> None:
        self.parallel = set(parallel)
        self._exact = {*actions, *self.parallel}
        self._usual = {name.casefold(): name for name in sorted(self._exact)}
        self.numbers = {UNKNOWN: UNLABELLED}

    def spell(self, name: str) -> str:
        return name if name in self._exact else self._usual.setdefault(name.casefold(), name)

    def number(self, name: str) -> int:
        return self.numbers.setdefault(name, len(self.numbers) - 1)


def label_all(
    path: Path,
    stretches: Mapping[str, Stretch],
    rows: dict[str, list[Annotation]],
    options: Options,
) -> tuple[tuple[str, ...], tuple[str, ...], dict[str, Labelled]]:
    """The actions, the parallel ones, and each recording's labels as positions in those."""
    models: list[PartHeader | Signature] = [each.header for each in stretches.values()]
    models += [options.model] if options.model else []
    beside = [action for each in models for action in each.parallel]
    beside += _name_tracks(path, rows, options)
    names = _Spellings((action for each in models for action in each.actions), beside)
    labelled: dict[str, Labelled] = {}
    for _, group in groupby(stretches, lambda name: stretches[name].activity):
        own = list(group)
        found = _label([stretches[name] for name in own], [rows[name] for name in own], names)
        labelled.update(zip(own, found, strict=True))

    # An action that was wholly corrected away is not among them.
    used = {n for main, other in labelled.values() for n in (*runs(main)[:, 2], *other[:, 2])}
    present = sorted(name for name, number in names.numbers.items() if number in used)
    actions = tuple(name for name in present if name not in names.parallel)
    parallel = tuple(name for name in present if name in names.parallel)
    positions = np.full(len(names.numbers), UNLABELLED, np.int32)
    for track in (actions, parallel):
        positions[[names.numbers[name] for name in track]] = range(len(track))
    for main, other in labelled.values():
        main[:], other[:, 2] = positions[main], positions[other[:, 2]]
    return actions, parallel, labelled


def _name_tracks(path: Path, rows: dict[str, list[Annotation]], options: Options) -> list[str]:
    """Rename the rows of all tracks but the main one as parallel actions, and list those."""
    tracks = defaultdict[str, dict[str, None]](dict)
    for row in (row for own in rows.values() for row in own):
        tracks[row.track][row.action] = None
    if not tracks:
        return []
    actions = {track: list(own) for track, own in tracks.items()}
    names = name_parallel(actions, choose_track(path, actions, options), options)
    for own in rows.values():
        own[:] = (
            row._replace(action=names.get((row.track, row.action), row.action)) for row in own
        )
    return list(names.values())


def _label(
    stretches: Sequence[Stretch], rows: Sequence[Sequence[Annotation]], names: _Spellings
) -> list[Labelled]:
    """For the stretches of one activity, with the table's `rows` for each.

    The stretches are laid end to end, so that a segment is painted once however many it covers.
    """
    fps, lengths = stretches[0].header.fps, [each.frames for each in stretches]
    edges = [0, *accumulate(lengths)]
    truth = list(_truth(stretches[0]))
    bounds = [frame for each in stretches for frame in (each.first, each.stop)]
    frames = np.reshape([each.frames(fps) for each in truth], (-1, 2))
    painted = np.interp(frames, bounds, np.repeat(edges, 2)[1:-1]).round().astype(int).tolist()
    segments = [(at[0], at[1], each.action) for at, each in zip(painted, truth, strict=True)]
    for edge, length, own in zip(edges, lengths, rows, strict=False):
        for each in own:
            first, stop = (edge + min(frame, length) for frame in each.frames(fps))
            segments.append((first, stop, each.action))

    labels = np.full(edges[-1], UNLABELLED, np.int32)
    active = defaultdict[int, NDArray[np.bool_]](lambda: np.zeros(edges[-1], bool))
    for first, stop, spelled in segments:
        if (action := names.spell(spelled)) in names.parallel:
            active[names.number(action)][first:stop] = True
        else:
            labels[first:stop] = names.number(action)
    if not active:
        for span, action, flags in _streamed_flags(stretches, edges):
            active[names.number(action)][span] = flags
    return [
        (labels[first:stop], _segments(active, slice(first, stop)))
        for first, stop in pairwise(edges)
    ]


def _truth(stretch: Stretch) -> Iterator[Annotation]:
    """A later message corrects an earlier one."""
    for part in stretch.activity.parts:
        for remark in part.remarks:
            rows = (Annotation(each.start, each.end, tidy(each.action)) for each in remark.truth)
            yield from (row for row in in_order(rows) if row.action not in ("", END))


def _streamed_flags(
    stretches: Sequence[Stretch], edges: Sequence[int]
) -> Iterator[tuple[slice, str, NDArray[np.uint8]]]:
    """The parallel actions that a label model was sent. They count where truth names none, since
    the model would otherwise learn that none was under way."""
    for stretch, edge in zip(stretches, edges, strict=False):
        for part, first, stop in stretch.excerpts:
            if part.header.input == "labels" and part.header.parallel and first < stop:
                flags = np.unpackbits(part.rows(first, stop)["flags"], axis=1).T
                place = slice(edge + first - stretch.first, edge + stop - stretch.first)
                for action, own in zip(part.header.parallel, flags, strict=False):
                    yield place, action, own


def _segments(active: Mapping[int, NDArray[np.bool_]], place: slice) -> NDArray[np.int64]:
    each = (np.where(on[place], action, UNLABELLED) for action, on in active.items())
    found = np.concatenate([np.empty((0, 3), np.int64), *map(runs, each)])
    return found[np.argsort(found[:, 0], kind="stable")]
