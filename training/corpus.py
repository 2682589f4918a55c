"""Recordings as training reads them: timelines in memory, and pooled features on disk."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from typing import IO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from foreact.core.dataset import UNLABELLED, Recording
from foreact.core.errors import DataError
from foreact.core.info import Signature
from foreact.core.input.frames import check_frames
from foreact.core.input.steps import Pooler
from foreact.core.progress import Progress
from foreact.core.question import Timing
from foreact.core.rows import Floats

Seconds = NDArray[np.float64]
Actions = NDArray[np.int64]
READ_NUMBERS = 1 << 22
SKIPPED_ROWS = 16
"""It is quicker to read past so many than to seek."""


class Track(NamedTuple):
    """One recording. Actions are numbered as the model numbers them."""

    edges: Seconds
    """[N + 1]: where each run of one action begins, and where the last ends."""
    actions: Actions
    """[N + 1]: the action of each run, and then what follows: `<end>`, or `UNLABELLED`."""
    onset_times: Seconds
    onset_actions: Actions
    """The segments that begin, `<end>` among them."""
    places: Seconds = np.empty((0, 2))
    """[N, 2]: where the features of each run begin and end, in rows of the corpus."""

    @property
    def duration(self) -> float:
        return float(self.edges[-1])

    def action_before(self, times: Seconds) -> Actions:
        """The action of the last frame before each of `times`."""
        return self.actions[np.searchsorted(self.edges[1:], times - 1e-9)]


class Corpus:
    """Features are pooled into steps once, into `scratch`, so memory does not grow with them."""

    def __init__(self, signature: Signature, actions: Sequence[str], scratch: IO[bytes]) -> None:
        self.signature = signature
        self._renumber = np.array([*(signature.index[name] for name in actions), UNLABELLED])
        self._scratch = scratch
        self._rows = 0
        width = signature.feature_dim
        self._sums = np.zeros((2, width))
        self._bounds = np.full(width, np.inf), np.full(width, -np.inf)

    def add(self, recordings: Sequence[Recording], progress: Progress) -> list[Track]:
        tracks = []
        for done, recording in enumerate(recordings, 1):
            first, track = self._rows, self._track(recording)
            if self.signature.input == "features":
                self._pool(recording)
                rows = (first + track.edges / self.signature.step).clip(max=self._rows - 1e-3)
                track = track._replace(places=np.stack([rows[:-1], rows[1:]], 1))
            tracks.append(track)
            progress("reading", done, len(recordings))
        return tracks

    def features(self, track: Track, steps: NDArray[np.int64]) -> Floats:
        """The pooled features of the numbered `steps` of `track`."""
        times = ((steps.clip(0) + 0.5) * self.signature.step).clip(max=track.duration)
        runs = np.searchsorted(track.edges[1:], times)
        shares = (times - track.edges[runs]) / (track.edges[runs + 1] - track.edges[runs])
        begins, ends = track.places[runs].T
        rows = (begins + shares * (ends - begins)).astype(np.int64)
        moves = np.diff(rows)
        jumps = np.flatnonzero((moves < 0) | (moves > SKIPPED_ROWS)) + 1
        return np.concatenate([self._read(part) for part in np.split(rows, jumps)])

    def statistics(self) -> tuple[Floats, Floats]:
        """The mean and the deviation of each feature so far."""
        mean, square = self._sums / self._rows
        # A feature that is almost always constant must not be blown up when it is standardised.
        reach = self._bounds[1] - self._bounds[0]
        deviation = np.sqrt(np.maximum(square - mean**2, 0)).clip(reach / 10, reach)
        return mean.astype(np.float32), deviation.astype(np.float32)

    def _read(self, rows: NDArray[np.int64]) -> Floats:
        """`rows` ascend."""
        block = np.empty((rows[-1] - rows[0] + 1, self.signature.feature_dim), np.float32)
        self._scratch.seek(int(rows[0]) * block[0].nbytes)
        self._scratch.readinto(block)  # type: ignore[attr-defined]
        picked: Floats = block[rows - rows[0]]
        return picked

    def _track(self, recording: Recording) -> Track:
        labels, signature = recording.labels, self.signature
        firsts = np.append(0, np.flatnonzero(np.diff(labels)) + 1)
        edges = np.append(firsts, len(labels)) / recording.fps
        ends = recording.ended and not signature.continuous
        after = len(signature.actions) - 1 if ends else UNLABELLED
        actions = np.append(self._renumber[labels[firsts]], after)
        times = np.append(recording.segments[:, 0] / recording.fps, edges[-1])
        onsets = np.append(self._renumber[recording.segments[:, 2]], after)
        return Track(edges, actions, times[onsets != UNLABELLED], onsets[onsets != UNLABELLED])

    def _pool(self, recording: Recording) -> None:
        pooler = Pooler.of(self.signature, Timing(fps=recording.fps))
        frames, size = recording.frames(), max(READ_NUMBERS // self.signature.feature_dim, 1)
        self._scratch.seek(0, 2)
        for begin in range(0, len(frames), size):
            piece = check_frames(self.signature, frames[begin : begin + size])
            pooler, observation = pooler.push(np.ascontiguousarray(piece))
            self._append(observation.steps)
        if pooler.partial is not None:
            self._append(pooler.partial)

    def _append(self, steps: Floats) -> None:
        if len(steps):
            self._scratch.write(steps.tobytes())
            self._rows += len(steps)
            self._sums += steps.sum(0, np.float64), np.square(steps, dtype=np.float64).sum(0)
            self._bounds = (
                np.minimum(self._bounds[0], steps.min(0)),
                np.maximum(self._bounds[1], steps.max(0)),
            )


def cut_validation(
    recordings: Sequence[Recording], share: float
) -> tuple[list[Recording], list[Recording]]:
    """Recordings to train on and to validate on. A subject's stay together, and subjects are taken
    in the order of a fixed hash, so that more data or another seed moves few or none."""
    labelled = [recording for recording in recordings if (recording.labels != UNLABELLED).any()]
    if len(labelled) < 2:
        raise DataError(
            f"expected at least 2 labelled recordings, one of them to validate on, got "
            f"{len(labelled)}; cut a long recording into several"
        )
    groups = defaultdict(list)
    one_subject = len({recording.subject for recording in labelled}) == 1
    for recording in labelled:
        groups[recording.name if one_subject else recording.subject].append(recording)
    order = sorted(groups, key=lambda name: hashlib.sha256(f"validation {name}".encode()).digest())
    seconds = {name: sum(recording.duration for recording in groups[name]) for name in order}
    held: list[str] = []
    room = sum(seconds.values()) / 2
    for name in order:
        # One subject may have made most of the recordings.
        if len(held) < share * len(order) and seconds[name] <= room:
            held.append(name)
            room -= seconds[name]
    return (
        [recording for name in sorted(groups.keys() - held) for recording in groups[name]],
        [recording for name in sorted(held) for recording in groups[name]],
    )
