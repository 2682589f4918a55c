"""Which recordings a model has met, though they were renamed or their labels mended since.

A model stores a trace of each recording. Names alone would not do, since people call many things
`take1`, and neither would content alone, since a strict routine gives every take the same times.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from foreact.core.dataset import Recording
from foreact.core.manifest import Provenance

ROLES = ("trained_on", "validated_on", "held_out")
MAX_TIMES = 12
SAMPLED_ROWS = 64
SURE_BITS = 30
"""Label times that agree so far beyond chance belong to one performance."""
_STREAM = re.compile(r"@\d{8}T\d{6}-\w{9}$")
"""No two recorded streams have one name."""


class Trace(NamedTuple):
    fingerprint: str
    name: str
    subject: str
    features: str
    """A hash of some of them, or `-`."""
    fps: float
    changes: int
    frames: tuple[int, ...]
    """Some of the frames at which the label changes, and the end."""

    @classmethod
    def of(cls, recording: Recording) -> Self:
        changes = _changes(recording)
        some = changes[np.unique(np.linspace(len(changes) - 1, 0, MAX_TIMES).astype(int))]
        hashes = (
            _hash(recording.name.encode()),
            _hash(recording.subject.encode()),
            _sample(recording),
        )
        return cls(
            recording.fingerprint, *hashes, recording.fps, len(changes), tuple(some.tolist())
        )

    @classmethod
    def parse(cls, text: str) -> Self:
        fingerprint, name, subject, features, fps, changes, *frames = text.split()
        numbers = float(fps), int(changes), tuple(map(int, frames))
        return cls(fingerprint, name, subject, features, *numbers)


def trace(recording: Recording) -> str:
    """What a model stores of a recording. It begins with the fingerprint."""
    *fields, frames = Trace.of(recording)
    return " ".join(map(str, (*fields, *frames)))


def seen(recordings: Iterable[Recording], provenance: Provenance) -> list[Recording]:
    """Those that the model was trained or validated on."""
    known = recognise(recordings, provenance)
    return [each for each, roles in known.items() if roles - {"held_out"}]


def recognise(
    recordings: Iterable[Recording], provenance: Provenance
) -> dict[Recording, frozenset[str]]:
    """For each recording that the model has met, the lists of `provenance` that have it."""
    roles = defaultdict(set)
    for role in ROLES:
        for text in getattr(provenance, role):
            roles[text.partition(" ")[0]].add(role)
    return {
        each: frozenset(role for fingerprint in same for role in roles[fingerprint])
        for each, same in _matches(recordings, provenance).items()
        if same
    }


def missing(recordings: Iterable[Recording], provenance: Provenance) -> int:
    """How many of the recordings that the model has met are not among these."""
    found = _matches(recordings, provenance).values()
    return len(_stored(provenance).keys() - {each for same in found for each in same})


def _stored(provenance: Provenance) -> dict[str, str]:
    """By fingerprint. Models of format 1 have no more than that."""
    return {text.partition(" ")[0]: text for role in ROLES for text in getattr(provenance, role)}


def _matches(recordings: Iterable[Recording], provenance: Provenance) -> dict[Recording, list[str]]:
    stored = _stored(provenance)
    traces = _Traces([Trace.parse(text) for text in stored.values() if " " in text])
    return {
        each: [each.fingerprint] if each.fingerprint in stored else traces.like(each)
        for each in recordings
    }


class _Traces:
    def __init__(self, traces: Sequence[Trace]) -> None:
        self.traces = traces
        self.names, self.features, self.fps, self.changes = (
            np.array([getattr(each, field) for each in traces])
            for field in ("name", "features", "fps", "changes")
        )
        self.times = np.full((len(traces), MAX_TIMES), np.nan)
        for row, each in zip(self.times, traces, strict=True):
            row[: len(each.frames)] = np.divide(each.frames, each.fps)
        subjects = {(each.frames, each.subject) for each in traces}
        self.routine = len(subjects) > len({each.frames for each in traces})

    def like(self, recording: Recording) -> list[str]:
        """The fingerprints that `recording` has had."""
        if not self.traces:
            return []
        own, changes = Trace.of(recording), _changes(recording)
        times = np.concatenate([[-np.inf], changes / own.fps, [np.inf]])
        after = times.searchsorted(np.nan_to_num(self.times))
        apart = np.minimum(times[after] - self.times, self.times - times[after - 1])
        rounding = np.where(self.fps == own.fps, 0, (1 / self.fps + 1 / own.fps) / 2) + 1e-6
        count, equal = np.isfinite(apart).sum(1), (apart <= rounding[:, None]).sum(1)
        gap = recording.duration / own.changes
        as_many = self.changes == own.changes
        near = as_many & ((apart <= min(1, gap / 4)).sum(1) == count)
        features = (self.features == own.features) & (own.features != "-")

        unique = bool(_STREAM.search(recording.name))
        named = (self.names == own.name) & (unique | features | near | (2 * equal > count))
        if named.any():
            return [self.traces[place].fingerprint for place in np.flatnonzero(named).tolist()]
        # Times that were typed in whole seconds agree more easily than their frames would say.
        grain = np.maximum(np.gcd.reduce(changes) / own.fps, 2 * rounding)
        timed = (equal * np.log2(gap / grain) >= SURE_BITS) & (3 * equal >= 2 * count)
        if own.features == "-" and own.changes > 2 and not self.routine:
            timed |= as_many & (equal == count)
        for evidence in (features, timed):
            same = [self.traces[place] for place in np.flatnonzero(evidence).tolist()]
            if len({each.subject for each in same}) == 1:
                return [each.fingerprint for each in same]
        return []


def _changes(recording: Recording) -> NDArray[np.int64]:
    return np.append(np.flatnonzero(np.diff(recording.labels)) + 1, len(recording.labels))


def _sample(recording: Recording) -> str:
    """The rows are the same ones if the last label moves and the features are trimmed to it."""
    if recording.features is None:
        return "-"
    rows = recording.features()
    stop = 1 << int(np.log2(max(0.9 * len(rows), 1)))
    return _hash(np.float32(rows[: stop : max(stop // SAMPLED_ROWS, 1)]).tobytes())


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:8]
