"""Whether a candidate may replace the current version."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from foreact.runtime import Model
from foreact.training.retrain.comparison import Comparison, Marks, choose_horizons, compare, mark
from foreact.training.retrain.division import Division


@dataclass(frozen=True, kw_only=True)
class Verdict:
    old: Comparison | None
    new: Comparison | None
    best: Comparison | None
    """With the earlier version that the candidate falls furthest short of."""
    marks: dict[str, Marks]
    """The candidate's, and the current version's if it had none."""

    @classmethod
    def reach(
        cls,
        candidate: Model,
        current: Model | None,
        division: Division,
        earlier: Mapping[str, Marks],
    ) -> Self:
        """Each `earlier` version counts on the recordings that judged it. So losses cannot add up
        over versions, nor be hidden among the recordings that came later."""
        keys = {each: division.keys[each] for each in division.old + division.new}
        horizons = next((each.horizons for each in earlier.values()), None)
        horizons = horizons or choose_horizons(candidate.info, keys)
        own, version = mark(candidate, division.dataset, keys, horizons), None
        marks, theirs = {candidate.info.version: own}, None
        if current:
            version, theirs = current.info.version, mark(current, division.dataset, keys, horizons)
            if version not in earlier:
                marks[version] = theirs.only(keys[each] for each in division.old)
        old, new = (
            compare(own, [keys[each] for each in group], version, theirs)
            for group in (division.old, division.new)
        )
        others = (
            compare(own, keys.values(), name, each)
            for name, each in earlier.items()
            if each.horizons == horizons
        )
        best = max(filter(None, others), key=lambda each: each.loss, default=None)
        return cls(old=old, new=new, best=best, marks=marks)

    def objection(self, tolerance: float, *, new_only: bool) -> str | None:
        if self.old is None and (self.new is None or not new_only):
            return "the held-out recordings have too few labels to compare the versions on"
        worse = [
            f"on the {which} held-out recordings ({each.candidate:.3f} against {each.current:.3f})"
            for which, each in (("old", self.old), ("new", self.new))
            if each and each.loss > tolerance
        ]
        if not worse and (best := self.best) and best.loss > tolerance:
            worse.append(
                f"than that of version {best.version}, on the recordings that judged that one "
                f"({best.candidate:.3f} against {best.current:.3f})"
            )
        return f"its log-likelihood is lower {' and '.join(worse)}" if worse else None
