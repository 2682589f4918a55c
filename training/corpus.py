"""Recordings as takes, with their features pooled into steps."""

from collections.abc import Sequence
from typing import IO

import numpy as np
from numpy.typing import NDArray

from foreact.core.dataset import UNLABELLED, Dataset, Recording
from foreact.core.errors import DataError
from foreact.core.info import Signature
from foreact.core.input.frames import check_frames
from foreact.core.input.steps import Pooler
from foreact.core.progress import Progress
from foreact.core.question import Timing
from foreact.core.rows import Floats
from foreact.training.takes import Take

READ_NUMBERS = 1 << 22
SAMPLE_NUMBERS = 1 << 23


class Corpus:
    """Features are pooled into steps once, into `scratch`, so memory does not grow with them."""

    def __init__(self, signature: Signature, dataset: Dataset, scratch: IO[bytes]) -> None:
        self.signature = signature
        self._main = np.array([*(signature.index[name] for name in dataset.actions), UNLABELLED])
        self._beside = np.array([signature.index[name] for name in dataset.parallel], np.int64)
        self._scratch = scratch
        self._rows = 0
        self._filled = np.empty(0, np.int64)

    def add(self, recordings: Sequence[Recording], progress: Progress) -> list[Take]:
        takes = []
        for done, recording in enumerate(recordings, 1):
            first, take = self._rows, self._take(recording)
            if self.signature.input == "features":
                self._pool(recording)
                rows = (first + take.edges / self.signature.step).clip(max=self._rows - 1e-3)
                take = take._replace(places=np.stack([rows[:-1], rows[1:]], 1))
            takes.append(take)
            progress("reading", done, len(recordings))
        return takes

    def features(self, rows: NDArray[np.int64]) -> Floats:
        """The map is made anew each time, so that what was read does not stay in memory."""
        shape = self._rows, self.signature.step_dim
        return np.asarray(np.memmap(self._scratch, np.float32, "r", shape=shape)[rows])

    def were_measured(self, rows: NDArray[np.int64]) -> NDArray[np.bool_]:
        """False for a step whose frames were all missing."""
        return ~np.isin(rows, self._filled)

    def sample(self, takes: Sequence[Take]) -> Floats:
        """Steps from all over the features of `takes`, which are real."""
        rows = np.concatenate([np.arange(t.places[0, 0], t.places[-1, 1]) for t in takes]).astype(
            int
        )
        rows = rows[self.were_measured(rows)]
        every = len(rows) * self.signature.step_dim // SAMPLE_NUMBERS + 1
        return self.features(rows[::every])

    def _take(self, recording: Recording) -> Take:
        labels, signature, fps = recording.labels, self.signature, recording.fps
        firsts = np.append(0, np.flatnonzero(np.diff(labels)) + 1)
        ends = recording.ended and not signature.continuous
        after = len(signature.actions) - 1 if ends else UNLABELLED
        beside = self._beside[recording.parallel[:, 2]]
        frames = np.r_[recording.segments[:, 0], len(labels), recording.parallel[:, 0]]
        onsets = np.r_[self._main[recording.segments[:, 2]], after, beside]
        return Take(
            np.append(firsts, len(labels)) / fps,
            np.append(self._main[labels[firsts]], after),
            frames[onsets != UNLABELLED] / fps,
            onsets[onsets != UNLABELLED],
            recording.parallel[:, :2] / fps,
            beside,
        )

    def _pool(self, recording: Recording) -> None:
        signature, pooled = self.signature, recording.pooled is not None
        if recording.pooled and recording.pooled.statistics != signature.statistics:
            raise DataError(
                f"{recording.name} was pooled into {', '.join(recording.pooled.statistics)}, "
                f"but the model takes {', '.join(signature.statistics)}"
            )
        pooler = Pooler.of(signature, Timing(fps=recording.fps), pooled=pooled)
        frames, size = recording.frames(), max(READ_NUMBERS // signature.feature_dim, 1)
        self._scratch.seek(0, 2)
        first, missing = self._rows, []
        for begin in range(0, len(frames), size):
            part = check_frames(
                signature, frames[begin : begin + size], pooled=pooled, missing=True
            )
            pooler, steps = pooler.take(np.ascontiguousarray(part))
            self._append(steps)
            missing.append(np.isnan(part).any(1))
        if pooler.partial is not None:
            self._append(pooler.partial)
        self._scratch.flush()
        if (lost := np.concatenate(missing)).any():
            rows = first + np.arange(len(lost)) * pooler.rate[1] // pooler.rate[0]
            self._filled = np.append(self._filled, np.setdiff1d(rows[lost], rows[~lost]))

    def _append(self, steps: Floats) -> None:
        self._scratch.write(steps.astype(np.float32, copy=False).tobytes())
        self._rows += len(steps)
