"""Fit what tells usual input from strange."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from foreact.core.readers.splits import subject_hash
from foreact.model.familiarity import Familiarity, Signs
from foreact.training.corpus import Corpus
from foreact.training.playing import extended
from foreact.training.streams import stream
from foreact.training.takes import Take

FOLDS = 5
MAX_NUMBERS = 1 << 23
CUTS_A_TAKE = 48


def fit_familiarity(corpus: Corpus, takes: Sequence[Take], subjects: Sequence[str]) -> Familiarity:
    """Each take is ranked by a fit to other `subjects` than its own, so that the ranks are those
    of a new person, and come from more people than the validation recordings have."""
    signature, random = corpus.signature, np.random.default_rng(0)
    budget = MAX_NUMBERS / signature.step_dim * signature.step
    chosen = np.arange(len(takes))[:: int(sum(take.duration for take in takes) / budget / 4) + 1]
    longest = max(4 * budget / len(chosen), 8 * signature.step)
    parts = []
    for take in (takes[number] for number in chosen):
        begin = random.uniform(0, max(take.duration - longest, 0))
        parts.append(take.between(begin, begin + longest))
    streams = stream(corpus, parts, np.ones(len(parts)))
    lengths = np.add.reduceat(streams.real, streams.firsts, dtype=int)
    recordings = torch.from_numpy(streams.steps[streams.real]).split(lengths[lengths > 0].tolist())
    chosen = chosen[lengths > 0]

    people = sorted({subjects[number] for number in chosen}, key=subject_hash)
    folds = [
        people.index(subjects[n]) if len(people) > 1 else place for place, n in enumerate(chosen)
    ]
    familiarity = Familiarity(signature)
    signs: list[Tensor] = []
    for fold in {each % FOLDS for each in folds}:
        own = [steps for steps, each in zip(recordings, folds, strict=True) if each % FOLDS == fold]
        rest = [
            steps for steps, each in zip(recordings, folds, strict=True) if each % FOLDS != fold
        ]
        familiarity.signs.fit(rest or own)
        signs += _along(familiarity.signs, own)
    familiarity.signs.fit(recordings)
    familiarity.calibrate(torch.cat(signs))
    return familiarity


def _along(signs: Signs, recordings: list[Tensor]) -> Iterator[Tensor]:
    """The signs [B, 2] every few steps."""
    recordings.sort(key=len, reverse=True)
    hop = len(recordings[len(recordings) // 2]) // CUTS_A_TAKE + 1
    state = {
        ring.name: torch.zeros(len(recordings), ring.length, ring.width) for ring in signs.rings
    }
    for stop in range(hop, len(recordings[0]) + 1, hop):
        steps = torch.stack([each[stop - hop : stop] for each in recordings if len(each) >= stop])
        state = {name: rows[: len(steps)] for name, rows in state.items()}
        state = extended(state, signs.advance(steps, state))
        yield signs.read(state)
