"""A recording as a model is shown it."""

import numpy as np

from foreact.core.dataset import UNLABELLED, Recording
from foreact.core.errors import DataError, InputError, quoted
from foreact.core.info import Signature
from foreact.core.input.frames import check_frames
from foreact.core.input.steps import Pooler
from foreact.core.question import Timing
from foreact.core.rows import Rows
from foreact.training.evaluation.metrics import Array, covered, hold

# Features may be mapped from a file that is larger than memory.
CHECKED_FRAMES = 4096


class Footage:
    """`labels` [T] and the `parallel` segments number the model's own actions first.

    Where a label is missing or unknown to the model, it goes on seeing the one before.
    """

    def __init__(
        self, model: Signature, recording: Recording, labels: Array, parallel: Array
    ) -> None:
        self.fps, self.pooled = recording.fps, recording.pooled is not None
        self._flags = len(model.parallel)
        self._known = len(model.actions) - (not model.continuous)
        self._parallel = parallel[parallel[:, 2] < self._flags]
        self.labels: Array | None = None
        """What "repeat" says after each frame, unless features are observed."""
        self.first = 0
        """The first frame with a label that the model knows."""
        if recording.features is None and model.input == "features":
            raise DataError(
                f"the model takes features of {model.feature_dim} numbers, and "
                f"{quoted(recording.name)} has only labels; name their folder with --features"
            )
        try:
            timing = Timing(fps=recording.fps)
            self.pooler = Pooler.of(model, timing, pooled=self.pooled)
            if recording.features is None:
                self.labels = hold(labels, labels >= 0)
                self._shown = hold(labels, (labels >= 0) & (labels < self._known))
                self.first = int((self._shown == UNLABELLED).sum())
                # Pooling picks frame numbers, and only those frames are made into rows.
                self.frames: Rows = np.arange(len(labels))
            else:
                self.frames = recording.features()
                self._check(model, recording)
        except InputError as error:
            raise DataError(f"{quoted(recording.name)}: {error}") from None

    def steps(self) -> Rows:
        """Every whole step, as the model takes it."""
        return self.rows(self.pooler.take(self.frames)[1])

    def rows(self, pooled: Rows) -> Rows:
        """What the model takes for steps that were pooled from `frames`."""
        if self.labels is None:
            return pooled
        shown: Rows = self._shown[pooled]
        if not self._flags and UNLABELLED not in shown:
            return shown
        # Before the first label there is no action to hold: every class scores 0.
        one_hot = shown[:, None] == np.arange(self._known)
        return np.hstack([one_hot, covered(self._parallel, pooled, self._flags)], dtype=np.float32)

    def _check(self, model: Signature, recording: Recording) -> None:
        if recording.pooled and recording.pooled.statistics != model.statistics:
            raise InputError(
                f"expected steps of the {', '.join(model.statistics)}, as the model takes, got "
                f"steps of the {', '.join(recording.pooled.statistics)}"
            )
        for begin in range(0, len(self.frames), CHECKED_FRAMES):
            block = self.frames[begin : begin + CHECKED_FRAMES]
            check_frames(model, block, pooled=self.pooled, missing=True)
