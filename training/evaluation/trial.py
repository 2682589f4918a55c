"""A model beside the recordings that it is scored on, with their actions matched by name."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from foreact.core.dataset import UNLABELLED, Dataset, Recording
from foreact.core.errors import DataError, InputError, quoted
from foreact.core.identity import recognise, seen
from foreact.core.info import END
from foreact.core.prediction import Prediction
from foreact.core.progress import Progress, silent
from foreact.runtime import Model
from foreact.training.evaluation.course import Course
from foreact.training.evaluation.footage import Footage
from foreact.training.evaluation.metrics import Array, covered
from foreact.training.evaluation.outsider import Method, Outsider
from foreact.training.evaluation.player import Player
from foreact.training.evaluation.routine import Routine


class Trial:
    """`recordings` number their actions by `actions` and `parallel`; a trial by `all_names`.

    Those are the main track's `names`, then the other tracks', then `<end>`. Each track begins with
    the model's own actions, so a number below `known` is also a column of its forecasts. `train` is
    for baselines to learn from. Recordings that the model was trained or validated on are refused
    unless `allow_seen`.
    """

    def __init__(
        self,
        model: Model | Method,
        recordings: Sequence[Recording],
        actions: Sequence[str],
        *,
        parallel: Sequence[str] = (),
        train: Sequence[Recording] = (),
        allow_seen: bool = False,
    ) -> None:
        if not recordings:
            raise DataError("expected at least one recording to score, got none")
        self.model = (
            Player(model)
            if isinstance(model, Model)
            else Outsider(model, recordings, actions, parallel)
        )
        self.info = info = self.model.info
        self.recordings, self.actions, self.source = recordings, actions, {"dataset": ""}
        scored = set(recordings)
        self.train = [recording for recording in train if recording not in scored]

        own = [action for action in info.actions if action != END]
        self.known, self.names = len(own), tuple(dict.fromkeys([*own, *actions]))
        others = tuple(dict.fromkeys([*info.parallel, *parallel]))
        self.all_names = (*self.names, *others, END)
        self.end = len(self.all_names) - 1
        self.tracks = {"main": range(len(self.names)), "parallel": range(len(self.names), self.end)}
        self.index = {name: number for number, name in enumerate(self.all_names)}
        self._check_tracks(parallel)
        self.numbers = np.array([*map(self.index.get, info.all_actions), UNLABELLED])
        """Of each of the model's `all_actions`."""
        self._main = np.array([*map(self.index.get, actions), UNLABELLED], np.int32)
        self._parallel = np.array([others.index(name) for name in parallel], np.intp)

        self.seen = [each.name for each in seen(recordings, self.model.provenance)]
        if self.seen and not allow_seen:
            raise DataError(
                f"{info.name} was trained or validated on {len(self.seen)} of these "
                f"{len(recordings)} recordings, such as {quoted(self.seen[0])}, so its scores "
                "would flatter it. Score the split that it was trained for, or pass --allow-seen"
            )

    @classmethod
    def of(cls, model: Model | Method, data: Dataset, *, allow_seen: bool = False) -> Self:
        """On the test side of `data`."""
        trial = cls(
            model,
            data.test,
            data.actions,
            parallel=data.parallel,
            train=data.train,
            allow_seen=allow_seen,
        )
        trial.source = {"dataset": data.name, "split": data.split}
        return trial

    @cached_property
    def validation(self) -> list[Recording]:
        """Those of `train` that the model was validated on."""
        roles = recognise(self.train, self.model.provenance)
        return [each for each in roles if "validated_on" in roles[each]]

    @cached_property
    def can_begin(self) -> Array:
        """For each of `all_names`. What only fills gaps does not, nor does `<end>`."""
        filled, labelled = np.zeros((2, self.end + 2), bool)
        for recording in (*self.recordings, *self.train):
            filled[self.course(recording).actions] = True
            labelled[self.renumber(recording.segments[:, 2])] = True
        filled[self.end] = True
        return (labelled | ~filled)[:-1]

    def renumber(self, labels: Array) -> Array:
        """Positions in `actions` as positions in `names`. `UNLABELLED` stays as it is."""
        return self._main[labels]

    def number(self, action: str) -> int:
        """Of an action in an answer."""
        if action not in self.index:
            raise InputError(f"{self.info.name} named an unknown action: {quoted(action)}")
        return self.index[action]

    def repeat(self, footage: Footage, stop: int, answer: Prediction) -> int:
        """The last label before `stop` or, from features, the action that the model recognises."""
        if footage.labels is None:
            return self.index.get(answer.current.action, UNLABELLED)
        return int(footage.labels[stop - 1])

    def chances(self, answer: Prediction) -> Array:
        """For each of `names`, its chance in the answer's `set`."""
        chances = np.zeros(len(self.all_names))
        for onset in answer.set or ():
            chances[self.number(onset.action)] = onset.probability
        return chances[: len(self.names)]

    def select(self, actions: Sequence[str]) -> Array:
        """The numbers of `actions` or, if there are none, of all that can begin."""
        if unknown := [name for name in actions if self.index.get(name, self.end) == self.end]:
            raise InputError(
                f"--action: expected an action of the model or the data, got {quoted(unknown[0])}"
            )
        if actions:
            return np.array([self.index[name] for name in dict.fromkeys(actions)])
        return np.flatnonzero(self.can_begin)

    def course(self, recording: Recording) -> Course:
        labels, segments = recording.labels, recording.segments
        firsts = np.append(0, np.flatnonzero(labels[1:] != labels[:-1]) + 1)
        last = self.end if recording.ended and not self.info.continuous else UNLABELLED
        segments, others = segments[segments[:, 2] != UNLABELLED], self._others(recording)
        return Course(
            np.append(firsts, len(labels)) / recording.fps,
            np.append(self.renumber(labels[firsts]), last),
            np.append(segments[:, 0], others[:, 0]) / recording.fps,
            np.append(self.renumber(segments[:, 2]), others[:, 2] + len(self.names)),
        )

    def under_way(self, recording: Recording, now: Array) -> Array:
        """[T, all but `<end>`]: in the last frame before each of `now`, which are in order."""
        frames = np.ceil(now * recording.fps - 1e-6).astype(np.intp) - 1
        main = self.renumber(recording.labels[frames])[:, None] == np.arange(len(self.names))
        others = covered(self._others(recording), frames, len(self.tracks["parallel"]))
        both: Array = np.hstack([main, others]) & (frames >= 0)[:, None]
        return both

    def routine(self, track: range | None = None) -> Routine | None:
        """The baseline, learned from the onsets of a track or else from the main track's runs."""
        courses = map(self.course, self.train)
        sequences = [each.runs if track is None else each.onsets(track) for each in courses]
        return Routine(sequences, len(self.all_names)) if sequences else None

    def footage(self, recording: Recording) -> Footage:
        return Footage(
            self.info, recording, self.renumber(recording.labels), self._others(recording)
        )

    def footages(
        self, recordings: Sequence[Recording], progress: Progress = silent
    ) -> Iterator[Footage]:
        for done, recording in enumerate(recordings):
            progress("scoring", done, len(recordings))
            yield self.footage(recording)

    def check_reach(self, protocol: str, seconds: float) -> None:
        if seconds > (most := self.info.max_horizon):
            raise InputError(
                f"the {protocol} protocol looks {seconds:g} s ahead here, past this model's "
                f"max_horizon of {most:g} s; train it with a larger --max-horizon"
            )

    def beyond_context(self, observed: Sequence[float]) -> list[str]:
        """A note, if any observation of so many seconds is more than the model can take in."""
        context = self.info.context
        if longer := sum(seconds > context for seconds in observed):
            return [
                f"{longer} of {len(observed)} observations are longer than the model's context "
                f"(up to {max(observed):.0f} s): it saw their last {context:g} s"
            ]
        return []

    def header(self, notes: Iterable[str] = ()) -> dict[str, Any]:
        """The fields that all `Scores` share."""
        info, first = self.info, self.recordings[0]
        notes = list(notes)
        if self.seen:
            notes.append(
                f"the model was trained or validated on {len(self.seen)} of these recordings: "
                "these are not held-out scores"
            )
        if unknown := [name for name in self.all_names[:-1] if name not in info.index]:
            notes.append(
                f"the model cannot name {len(unknown)} of the data's actions, such as "
                f"{quoted(unknown[0])}; it is wrong wherever they occur"
            )
        observation = "true labels" if first.features is None else "recognised labels"
        return {
            "model": info.name,
            "version": info.version,
            **self.source,
            "observation": "features" if info.input == "features" else observation,
            "recordings": len(self.recordings),
            "seen": len(self.seen),
            "notes": tuple(notes),
        }

    def _others(self, recording: Recording) -> Array:
        """Its parallel segments, numbered from the first of the other tracks' actions."""
        segments = recording.parallel if len(self._parallel) else recording.parallel[:0]
        return np.column_stack([segments[:, :2], self._parallel[segments[:, 2]]])

    def _check_tracks(self, parallel: Sequence[str]) -> None:
        if len(self.index) < len(self.all_names):
            name = next(name for n, name in enumerate(self.all_names) if self.index[name] != n)
            raise DataError(
                f"{quoted(name)} is in the main track of only one of the model and the data; "
                "choose the model's track with --track"
            )
        observes = self.info.parallel and self.recordings[0].features is None
        if observes and not parallel:
            raise DataError(
                f"{self.info.name} observes other tracks too, with actions such as "
                f"{quoted(self.info.parallel[0])}, and this data has only one track"
            )
