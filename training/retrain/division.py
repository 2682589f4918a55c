"""Which recordings a candidate is trained on and which judge it, settled before any training."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from foreact.core.dataset import Dataset, Recording
from foreact.core.errors import InputError, quoted
from foreact.core.identity import missing, recognise, trace
from foreact.core.info import Signature
from foreact.core.input.steps import Pooler
from foreact.core.manifest import Manifest, Provenance
from foreact.core.question import Timing
from foreact.core.readers.splits import hold_out
from foreact.training.retrain.format1 import upgraded
from foreact.training.retrain.journal import Attempt, Journal
from foreact.training.retrain.merging import merge

# Training needs two recordings, one of them to validate on.
LEAST_TO_CUT = 3


@dataclass(frozen=True, kw_only=True)
class Division:
    dataset: Dataset
    """The recordings to train on. The held-out ones are its test side."""
    keys: dict[Recording, str]
    old: tuple[Recording, ...]
    """Those of the current version's data that show what a candidate has forgotten."""
    new: tuple[Recording, ...]
    """The held-out recordings that have come since."""
    absent: int
    """How many recordings of the current version's data were not given."""
    fresh: int
    """How many recordings to train on the current version has not learned from."""
    tried: Attempt | None
    journal: Journal
    """With the side of every recording."""
    notes: tuple[str, ...]

    @classmethod
    def make(
        cls,
        datasets: Sequence[Dataset],
        current: Manifest | None,
        journal: Journal,
        marked: Collection[str] = (),
    ) -> Self:
        """`marked` has the keys of the recordings that judged earlier versions."""
        merged, keys = merge(datasets)
        journal = upgraded(journal, keys, merged.actions)
        provenance = current.training if current else Provenance()
        labelled = [each for each in keys if (each.labels >= 0).any()]
        roles = recognise(labelled, provenance)
        usable, unfit = [], defaultdict(list)
        for each in labelled:
            if current and each not in roles and (flaw := _flaw(each, current)):
                unfit[flaw].append(each.name)
            else:
                usable.append(each)
        notes = [f"{quoted(names)} are left out: {flaw}" for flaw, names in unfit.items()]
        sides = _sides(usable, roles, journal.held_out)
        train = tuple(each for each in usable if not sides[each])
        held = tuple(each for each in usable if sides[each])

        old = [each for each in roles if sides[each] or keys[each] in marked]
        if not old and (old := [each for each in roles if "validated_on" in roles[each]]):
            notes.append(
                "nothing was held out from the current version, so its validation recordings "
                "show what is forgotten; both versions have learned from them"
            )
        if origin := current and journal.origin(current.version):
            known = set(origin.train)
        else:
            learned = {*provenance.trained_on, *provenance.validated_on}
            known = {keys[each] for each in roles if {trace(each), each.fingerprint} & learned}
        fresh = {keys[each] for each in train} - known
        # A test side may have recordings without labels.
        absent = missing(usable, provenance.model_copy(update={"held_out": ()}))
        absent += missing(keys, Provenance(held_out=provenance.held_out))
        held_out = journal.held_out | {each.name: side for each, side in sides.items()}
        return cls(
            dataset=replace(merged, train=train, test=held),
            keys=keys,
            old=tuple(old),
            new=tuple(each for each in held if each not in roles),
            absent=absent,
            fresh=len(fresh),
            tried=journal.tried(fresh, known),
            journal=journal.model_copy(update={"held_out": held_out}),
            notes=tuple(notes),
        )


def _sides(
    recordings: Sequence[Recording],
    roles: Mapping[Recording, frozenset[str]],
    before: Mapping[str, bool],
) -> dict[Recording, bool]:
    """Whether each is held out: as it was from the current version, or in an earlier attempt, or
    else by the hash of its subject."""
    hashed = set(hold_out(recordings).held)
    sides = {each: before.get(each.name, each in hashed) for each in recordings}
    new = [each for each in recordings if each not in roles]
    first_met = [each for each in new if each.name not in before]
    if len(first_met) >= LEAST_TO_CUT and not any(sides[each] for each in new):
        # As when the same few people make them all.
        alone = {replace(each, subject=each.name): each for each in first_met}
        sides |= {alone[each]: True for each in hold_out(list(alone), exact=True).held}
    return sides | {each: roles[each] == {"held_out"} for each in roles}


def _flaw(recording: Recording, model: Signature) -> str | None:
    """Why `model` cannot learn from it."""
    if model.parallel and not len(recording.parallel):
        return "without labels for the other tracks, they would teach that nothing happens there"
    if recording.pooled and recording.pooled.statistics != model.statistics:
        return "their steps were pooled for another model"
    try:
        Pooler.of(model, Timing(fps=recording.fps), pooled=recording.pooled is not None)
    except InputError as error:
        return error.message
    return None
