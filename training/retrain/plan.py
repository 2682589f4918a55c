"""What one retraining would train on and be judged on, worked out before anything is trained."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from foreact.core.dataset import Dataset, Recording
from foreact.core.manifest import Manifest
from foreact.training.retrain.journal import Attempt, Journal
from foreact.training.retrain.pool import hold_out, merge


@dataclass(frozen=True, kw_only=True)
class Plan:
    dataset: Dataset
    """The recordings to train on. The held-out ones are not in it."""
    old: tuple[Recording, ...]
    """Held-out recordings of the data that the current version was made from."""
    new: tuple[Recording, ...]
    attempt: Attempt
    """This data, for the journal, with no version yet."""
    sides: dict[str, bool]
    fresh: int
    """How many recordings to train on the current version has not learned from."""
    tried: Attempt | None
    notes: tuple[str, ...]

    @classmethod
    def make(cls, datasets: Sequence[Dataset], current: Manifest | None, journal: Journal) -> Self:
        merged, entries = merge(datasets)
        learned = (
            {*current.training.trained_on, *current.training.validated_on} if current else {*()}
        )
        seen = {entry.key for entry in entries if entry.recording.fingerprint in learned}
        if origin := current and journal.origin(current.version):
            known, old = set(origin.train), {*origin.train, *origin.held_out}
        else:
            # Of a version published by hand, only what it learned from is on record. Whatever lies
            # in the same dataset as any of that counts as old.
            sources = {entry.source for entry in entries if entry.key in seen}
            known, old = seen, {entry.key for entry in entries if entry.source in sources}

        sides = dict(journal.held_out)
        sides |= hold_out([entry for entry in entries if entry.key in old], sides)
        sides |= hold_out([entry for entry in entries if entry.key not in old], sides)
        train = [entry for entry in entries if not sides[entry.recording.name]]
        held = [entry for entry in entries if sides[entry.recording.name]]

        # A version is flattered by what it learned from. That errs towards keeping it, so such
        # recordings still serve where there are no others.
        judges = [entry for entry in held if entry.key in old]
        unseen = [entry for entry in judges if entry.key not in seen]
        notes = []
        if flattering := len(judges) - len(unseen):
            fate = "are left out of the comparison" if unseen else "flatter it in the comparison"
            notes.append(
                f"the current version learned from {flattering} of the {len(judges)} old held-out "
                f"recordings, which {fate}"
            )
        fresh = {entry.key for entry in train} - known
        return cls(
            dataset=replace(merged, train=tuple(entry.recording for entry in train)),
            old=tuple(entry.recording for entry in unseen or judges),
            new=tuple(entry.recording for entry in held if entry.key not in old),
            attempt=Attempt(
                version="",
                train=tuple(entry.key for entry in train),
                held_out=tuple(entry.key for entry in held),
                published=None,
            ),
            sides=sides,
            fresh=len(fresh),
            tried=journal.tried(fresh, known),
            notes=tuple(notes),
        )
