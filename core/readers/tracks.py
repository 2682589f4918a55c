"""Labels that run side by side: which track is the main one, and what the others' are called."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from foreact.core.errors import DataError, quoted
from foreact.core.readers.labels import BACKGROUND, tidy
from foreact.core.readers.options import Options

Tracks: TypeAlias = Mapping[str, Sequence[str]]
"""Each track's actions."""


def choose_track(path: object, tracks: Tracks, options: Options) -> str:
    """The one that was asked for, the only one, or the one that the model was trained on."""
    if list(tracks) == [""]:
        return ""
    if options.track is not None:
        fitting = [track for track in tracks if track == tidy(options.track)]
    elif model := options.model:
        fits = {
            track: len({*model.actions} & {*own})
            + len({*model.parallel} & {*name_parallel(tracks, track, options).values()})
            for track, own in tracks.items()
        }
        fitting = [track for track in fits if fits[track] == max(fits.values())]
    else:
        fitting = list(tracks)
    if len(fitting) != 1:
        got = "none" if options.track is None else quoted(options.track)
        raise DataError(
            f"{path}: expected --track with one of its tracks, {', '.join(map(quoted, tracks))}, "
            f"got {got}"
        )
    return fitting[0]


def name_parallel(tracks: Tracks, main: str, options: Options) -> dict[tuple[str, str], str]:
    """Names by track and action. One that stands in several tracks becomes `track/action`."""
    counts = Counter([BACKGROUND, *(action for own in tracks.values() for action in own)])
    learned = options.model.parallel if options.model else ()
    full = {(track, each): f"{track}/{each}" for track in tracks for each in tracks[track]}
    return {
        (track, action): name if counts[action] > 1 or name in learned else action
        for (track, action), name in full.items()
        if track != main
    }
