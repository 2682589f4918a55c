"""A model beside the recordings that it is scored on, with their actions matched by name."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from foreact.core.dataset import UNLABELLED, Recording
from foreact.core.errors import DataError, InputError, quoted
from foreact.core.info import END
from foreact.core.input.frames import check_frames
from foreact.core.rows import Rows
from foreact.runtime import Model
from foreact.training.evaluation.metrics import Array

# Features may be mapped from a file that is larger than memory.
CHECKED_FRAMES = 4096


class Trial:
    """`recordings` number their actions by `actions`; a trial numbers them by `names`.

    `names` begins with the model's own actions, so a position below `known` is also a column of
    its forecasts. `train` is for baselines to learn from. Recordings that the model was trained or
    validated on are refused unless `allow_seen`.
    """

    def __init__(
        self,
        model: Model,
        recordings: Sequence[Recording],
        actions: Sequence[str],
        *,
        train: Sequence[Recording] = (),
        allow_seen: bool = False,
    ) -> None:
        self.model, self.recordings, self.actions = model, recordings, actions
        scored = set(recordings)
        self.train = [recording for recording in train if recording not in scored]
        own = [action for action in model.info.actions if action != END]
        self.known = len(own)
        self.names = tuple(dict.fromkeys([*own, *actions]))
        self.index = {name: position for position, name in enumerate(self.names)}
        self._positions = np.array([*(self.index[name] for name in actions), UNLABELLED], np.int32)
        if not recordings:
            raise DataError("expected at least one recording to score, got none")

        provenance = model.manifest.training
        learned = {*provenance.trained_on, *provenance.validated_on}
        self.seen = [each.name for each in recordings if each.fingerprint in learned]
        if self.seen and not allow_seen:
            raise DataError(
                f"{model.info.name} was trained or validated on {len(self.seen)} of these "
                f"{len(recordings)} recordings, such as {quoted(self.seen[0])}, so its scores "
                "would flatter it. Score the split that it was trained for, or pass --allow-seen"
            )

    def renumber(self, labels: Array) -> Array:
        """Positions in `actions` as positions in `names`. `UNLABELLED` stays as it is."""
        return self._positions[labels]

    def frames(self, recording: Recording) -> Rows:
        """What the model observes of `recording`: features, or positions in `names`."""
        info, frames = self.model.info, recording.frames()
        if frames.ndim == 1 and info.input == "labels":
            return self.renumber(frames)
        if frames.ndim == 1:
            raise DataError(
                f"{info.name} takes features of {info.feature_dim} numbers, and "
                f"{quoted(recording.name)} has only labels; name their folder with --features"
            )
        try:
            for begin in range(0, len(frames), CHECKED_FRAMES):
                check_frames(info, frames[begin : begin + CHECKED_FRAMES])
        except InputError as error:
            raise DataError(f"{quoted(recording.name)}: {error}") from None
        return frames

    def check_reach(self, protocol: str, seconds: float) -> None:
        if seconds > (most := self.model.info.max_horizon):
            raise InputError(
                f"the {protocol} protocol looks {seconds:g} s ahead here, past this model's "
                f"max_horizon of {most:g} s; train it with a larger --max-horizon"
            )

    def beyond_context(self, observed: Sequence[float]) -> list[str]:
        """A note, if any observation of so many seconds is more than the model can take in."""
        context = self.model.info.context
        if longer := sum(seconds > context for seconds in observed):
            return [
                f"{longer} of {len(observed)} observations are longer than the model's context "
                f"(up to {max(observed):.0f} s): it saw their last {context:g} s"
            ]
        return []

    def header(self, notes: Iterable[str] = ()) -> dict[str, Any]:
        """The fields that all `Scores` share."""
        info, first = self.model.info, self.recordings[0]
        notes = list(notes)
        if self.seen:
            notes.append(
                f"the model was trained or validated on {len(self.seen)} of these recordings: "
                "these are not held-out scores"
            )
        if unknown := self.names[self.known :]:
            notes.append(
                f"the model cannot name {len(unknown)} of the data's actions, such as "
                f"{quoted(unknown[0])}; it is wrong wherever they occur"
            )
        observation = "true labels" if first.features is None else "recognised labels"
        return {
            "model": info.name,
            "version": info.version,
            "observation": "features" if info.input == "features" else observation,
            "recordings": len(self.recordings),
            "seen": len(self.seen),
            "notes": tuple(notes),
        }


def hold(labels: Array, usable: Array) -> Array:
    """`labels` with the last usable one in place of each other; `UNLABELLED` before the first."""
    last = np.maximum.accumulate(np.where(usable, np.arange(len(labels)), -1))
    return np.append(labels, UNLABELLED)[last]
