"""What really happened after a cut, in the form that the losses take."""

import numpy as np
import torch
from torch import Tensor

from foreact.core.dataset import UNLABELLED
from foreact.model.network import Future, Targets
from foreact.training.evaluation.course import Course
from foreact.training.takes import Seconds

NEVER = 1e9


def future_after(course: Course, now: Seconds, times: Seconds, *, events: int, runs: int) -> Future:
    """For cuts at `now` [B] and `times` [B, H, K] after them, with the first so many `runs`."""
    first = course.run_at(now)
    following = np.minimum(first[:, None] + np.arange(runs), len(course.edges) - 2)
    fields = (
        course.actions[first],
        course.actions[course.run_at(now[:, None, None] + times)],
        course.labelled_for(now),
        course.waits(now, np.arange(events)[:, None]).T.clip(max=NEVER),
        course.actions[following],
        course.edges[following + 1] - now[:, None],
    )
    tensors = (torch.from_numpy(np.ascontiguousarray(field)) for field in fields)
    return Future(*(each.float() if each.is_floating_point() else each for each in tensors))


def as_told(future: Future, told: Tensor, soon: float) -> Future:
    """For a model that takes the label that it is `told` [B] for the action in progress. Where that
    is wrong, it is `soon` over, and the true action begins."""
    wrong = (told != future.current)[:, None]
    true = future.current[:, None]
    return future._replace(
        onset=torch.where(wrong, future.onset.scatter(1, true, soon), future.onset),
        actions=torch.where(wrong, torch.cat([told[:, None], true], 1), future.actions),
        ends=torch.where(wrong, soon, future.ends),
    )


def within(future: Future, times: Tensor) -> Targets:
    """For `times` [B, H, K], of which the last is the horizon. The action in progress, and one that
    crosses the horizon, are clipped and kept."""
    known = times <= future.known[:, None, None] + 1e-4
    ends = (future.ends[:, None] / times[..., -1:]).clamp(0, 1)
    starts = torch.nn.functional.pad(ends[..., :-1], (1, 0))
    lengths, order = ((ends - starts) * known[..., -1:]).sort(descending=True, stable=True)
    real = lengths > 1e-6
    most = max(int(real.sum(-1).max()), 1)
    order, real = order[..., :most], real[..., :most]
    actions = future.actions[:, None].expand_as(ends).gather(-1, order)
    spans = torch.stack([starts.gather(-1, order), ends.gather(-1, order)], -1)
    return Targets(
        current=future.current,
        at=future.at,
        known=known,
        start=future.onset[:, None, None] / times[..., None],
        actions=torch.where(real, actions, UNLABELLED),
        spans=spans * real[..., None],
    )
