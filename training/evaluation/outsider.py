"""Play footage to someone else's method, one call of its `anticipate` for each question."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol, get_args

import numpy as np
from pydantic import ValidationError

from foreact.core.dataset import UNLABELLED, Recording
from foreact.core.errors import InputError, quoted
from foreact.core.info import END, ModelInfo
from foreact.core.manifest import Calibration, Provenance
from foreact.core.prediction import Prediction, raised_after, read_prediction
from foreact.core.question import Output, Watch
from foreact.training.evaluation.course import Events
from foreact.training.evaluation.footage import Footage
from foreact.training.evaluation.metrics import Array
from foreact.training.evaluation.player import Countdowns, Outlook

LEAST_REACH = 300.0


class Method(Protocol):
    """It is called as `Model.anticipate` is, and returns a `Prediction` or its JSON form."""

    def anticipate(self, *args: Any, **question: Any) -> Any: ...


class Outsider:
    """It has the methods of `Player`. Unless the method has an `info` of its own, it knows the
    dataset's actions, observes what the dataset has, and is asked once a second."""

    calibration, provenance = Calibration(), Provenance()

    def __init__(
        self,
        method: Method,
        recordings: Sequence[Recording],
        actions: Sequence[str],
        parallel: Sequence[str],
    ) -> None:
        if not callable(getattr(method, "anticipate", None)):
            raise InputError(f"expected a model or an object with anticipate, got {quoted(method)}")
        self.method, features = method, recordings[0].features
        info = getattr(method, "info", None)
        self.info: ModelInfo = (
            info
            if isinstance(info, ModelInfo)
            else ModelInfo(
                name=str(getattr(method, "name", type(method).__name__)),
                version="",
                family="",
                device="",
                input="features" if features else "labels",
                actions=(*actions, END),
                parallel=tuple(parallel),
                feature_dim=features().shape[1] if features else len(actions) + len(parallel),
                fps=recordings[0].fps,
                step=1,
                context=1e9,
                max_horizon=max(LEAST_REACH, *(recording.duration for recording in recordings)),
                outputs=get_args(Output),
            )
        )

    def answers(
        self, footage: Footage, questions: Iterable[tuple[int, dict[str, Any]]]
    ) -> Iterator[Prediction]:
        frames = self._frames(footage)
        for stop, question in questions:
            answer = self._ask(footage, frames, stop, exclude=[END], **question)
            output = question["output"]
            self._expect(getattr(answer, output) is not None, f"`{output}`")
            yield answer

    def outlooks(self, footages: Iterable[Footage], horizons: Sequence[float]) -> Iterator[Outlook]:
        every, width = {"top_k": len(self.info.all_actions), "exclude": [END]}, len(self.info.index)
        for number, footage in enumerate(footages):
            frames, stops = self._frames(footage), self._stops(footage)
            current = np.full(len(stops), UNLABELLED)
            at, begins, start = np.zeros((3, len(stops), len(horizons), width), np.float32)
            for step, stop in enumerate(stops):
                answer = self._ask(footage, frames, stop, horizon=horizons, output="at", **every)
                current[step] = self.info.index.get(answer.current.action, UNLABELLED)
                moments = {moment.horizon: moment.actions for moment in answer.at or ()}
                for column, horizon in enumerate(horizons):
                    for guess in moments.get(horizon, ()):
                        at[step, column, self._number(guess.action)] = guess.probability
                    answer = self._ask(
                        footage, frames, stop, horizon=horizon, output="set", **every
                    )
                    for onset in answer.set or ():
                        place = step, column, self._number(onset.action)
                        begins[place], start[place] = onset.probability, onset.start
            self._expect(
                at.any() or _unasked(footage, stops), "`at`, with the horizons that were asked"
            )
            at[..., [self._number(END)] * (not self.info.continuous)] = 0
            at /= np.maximum(at.sum(2, keepdims=True), 1e-30)
            yield Outlook(number, np.arange(len(stops)), current, at, begins, start)

    def countdowns(
        self, footages: Iterable[Footage], quantiles: Sequence[float]
    ) -> Iterator[Countdowns]:
        question = {
            "output": ["when", "next"],
            "horizon": self.info.max_horizon,
            "actions": list(self.info.all_actions),
            "quantiles": list(quantiles),
        }

        def seconds(times: list[float | None]) -> Array:
            self._expect(len(times) == len(quantiles), "`seconds` for each of `quantiles`")
            return np.array([np.inf if time is None else time for time in times])

        for number, footage in enumerate(footages):
            frames, stops = self._frames(footage), self._stops(footage)
            following = np.full(len(stops), UNLABELLED)
            change = np.full((len(stops), len(quantiles)), np.inf)
            onset = np.full((*change.shape, len(self.info.index)), np.inf)
            for step, stop in enumerate(stops):
                answer = self._ask(footage, frames, stop, **question)
                if answer.next and answer.next.actions:
                    likeliest = max(answer.next.actions, key=lambda guess: guess.probability)
                    following[step] = self._number(likeliest.action)
                    change[step] = seconds(answer.next.seconds)
                for countdown in answer.when or ():
                    onset[step, :, self._number(countdown.action)] = seconds(countdown.seconds)
            self._expect((following >= 0).any() or _unasked(footage, stops), "`next`")
            yield Countdowns(number, np.arange(len(stops)), following, change, onset)

    def alerts(
        self, footages: Iterable[Footage], watch: Sequence[Watch], thresholds: Sequence[float]
    ) -> Iterator[tuple[int, list[Events]]]:
        """Only as the watches are given: each further threshold would cost all the calls again."""
        places = {each.name: place for place, each in enumerate(watch)}
        watches = [each.model_dump(mode="json") for each in watch]
        for number, footage in enumerate(footages):
            frames, raised, rising = self._frames(footage), frozenset[str](), []
            for step, stop in enumerate(self._stops(footage), 1):
                answer = self._ask(footage, frames, stop, watch=watches, raised=sorted(raised))
                before, raised = raised, raised_after(raised, answer.alerts)
                self._expect(raised <= places.keys(), "`alerts` with the names in `watch`")
                rising += [(step, places[name]) for name in sorted(raised - before)]
            steps, which = np.array(rising, np.intp).reshape(-1, 2).T
            yield number, [Events(steps * self.info.step, which)]

    def _stops(self, footage: Footage) -> list[int]:
        steps = footage.pooler.step_of(len(footage.frames))
        return [footage.pooler.first_frame(step + 1) for step in range(steps)]

    def _frames(self, footage: Footage) -> Any:
        """The features, or each frame's name or names. None stands before the first label."""
        if footage.labels is None:
            return footage.frames
        names = np.array([name for name in self.info.all_actions if name != END])
        if (rows := footage.rows(footage.frames)).ndim == 1:
            return names[rows].tolist()
        active = (names[row > 0].tolist() for row in rows)
        return [each if self.info.parallel else next(iter(each), None) for each in active]

    def _ask(self, footage: Footage, frames: Any, stop: int, **question: Any) -> Prediction:
        fields: dict[str, Any] = {"current": {"action": "", "probability": 0}}
        if footage.labels is None:
            answer = self.method.anticipate(frames[:stop], fps=footage.fps, **question)
        elif (first := footage.first) < stop:
            question |= {"offset": first} if first else {}
            answer = self.method.anticipate(labels=frames[first:stop], fps=footage.fps, **question)
        else:
            answer = {"set": []}
        if isinstance(answer, Prediction):
            return answer
        self._expect(isinstance(answer, Mapping), f"a Prediction or a dict, got {quoted(answer)}")
        try:
            return read_prediction({"model": "", "version": "", "observed": 0, **fields, **answer})
        except ValidationError as invalid:
            problem = invalid.errors()[0]
            where = ".".join(map(str, problem["loc"]))
            raise InputError(f"{self.info.name} answered {where}: {problem['msg']}") from None

    def _number(self, action: str) -> int:
        self._expect(action in self.info.index, f"actions of the dataset, got {quoted(action)}")
        return self.info.index[action]

    def _expect(self, holds: object, what: str) -> None:
        if not holds:
            raise InputError(f"expected {self.info.name} to answer with {what}")


def _unasked(footage: Footage, stops: list[int]) -> bool:
    return max(stops, default=0) <= footage.first
