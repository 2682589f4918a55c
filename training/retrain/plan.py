"""What one retraining would train on and be judged on, worked out before anything is trained."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from foreact.core.dataset import Dataset, Recording
from foreact.core.manifest import Manifest, Provenance
from foreact.training.retrain.journal import Attempt, Journal
from foreact.training.retrain.pool import Entry, is_held_out, merge, pick_share


@dataclass(frozen=True, kw_only=True)
class Plan:
    dataset: Dataset
    """The recordings to train on. The held-out ones are its test side."""
    old: tuple[Recording, ...]
    """Recordings of the current version's data that neither version is trained on."""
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
        provenance = current.training if current else Provenance()
        trained = _keys(entries, provenance.trained_on)
        validated = _keys(entries, provenance.validated_on)
        seen = validated | trained
        sides = {entry.recording.name: is_held_out(entry) for entry in entries} | journal.held_out
        if origin := current and journal.origin(current.version):
            known, old = set(origin.train), {*origin.train, *origin.held_out}
        else:
            known, old = seen, _surely_old(entries, seen, sides)
        new = [entry for entry in entries if entry.key not in old]
        if not any(sides[entry.recording.name] for entry in new):
            newcomers = {entry.recording.name for entry in new} - journal.held_out.keys()
            sides |= dict.fromkeys(pick_share(newcomers), True)
        train = [entry for entry in entries if not sides[entry.recording.name]]
        held = [entry for entry in entries if sides[entry.recording.name]]

        notes = []
        if flattering := sum(entry.key in seen for entry in held):
            notes.append(f"the current version has already seen {flattering} held-out recordings")
        judges = ({entry.key for entry in held} & old) - seen
        # Recordings that the current version was refitted on favour it, so they come last.
        for kind, stand_ins in (
            ("validation", (validated - trained) & old),
            ("test", _keys(entries, provenance.held_out) - seen),
            ("refitted validation", validated & old),
        ):
            if not judges and (judges := stand_ins):
                notes.append(
                    f"the current version's {kind} recordings stand in for old held-out ones"
                )
                known, old = known | judges, old | judges
        fresh = {entry.key for entry in train} - known
        return cls(
            dataset=replace(
                merged,
                train=tuple(entry.recording for entry in train if entry.key not in judges),
                test=tuple(entry.recording for entry in held),
            ),
            old=tuple(entry.recording for entry in entries if entry.key in judges),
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


def _keys(entries: Sequence[Entry], fingerprints: Sequence[str]) -> set[str]:
    wanted = set(fingerprints)
    return {entry.key for entry in entries if entry.recording.fingerprint in wanted}


def _surely_old(entries: Sequence[Entry], seen: set[str], held_out: dict[str, bool]) -> set[str]:
    """Of a version published by hand, only what it has `seen` is on record. The rest of a dataset
    is old too if that is all held out; otherwise recordings have been added, and any may be new."""
    used = {entry.source for entry in entries if entry.key in seen}
    unseen = (entry for entry in entries if entry.key not in seen)
    unchanged = used - {entry.source for entry in unseen if not held_out[entry.recording.name]}
    return seen | {entry.key for entry in entries if entry.source in unchanged}
