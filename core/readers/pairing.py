"""Features for labels that are in seconds: their rates, and whether their lengths agree."""

from dataclasses import replace

from foreact.core.errors import quoted
from foreact.core.readers.annotations import Annotations
from foreact.core.readers.arrays import Features
from foreact.core.readers.features import find_files, open_features, orient, slack, trim_notes
from foreact.core.readers.holes import describe_holes
from foreact.core.readers.labels import BACKGROUND, UNKNOWN
from foreact.core.readers.options import Options
from foreact.core.readers.problems import Problems

MAX_TAIL = 0.4
"""When every recording has this share of its features after its last label, the rate is wrong."""


def pair_with_times(
    annotations: Annotations, options: Options, problems: Problems
) -> dict[str, Features]:
    """As [T, D], each with its rate. They may go on after the last label, but not stop long
    before it."""
    source = options.features or "features"
    lasts = {name: max(rows, key=lambda row: row.end) for name, rows in annotations.items()}
    wanted = {
        name: (rows[0].where, (rows[0].start, lasts[name].end))
        for name, rows in annotations.items()
    }
    stored = open_features(wanted, options, problems)
    if options.fps is None or not stored:
        problems.check()
    rates = {name: each.fps or options.rate(source) for name, each in stored.items()}
    labelled = {
        name: lasts[name].moved(-each.start).frames(rates[name])[1] for name, each in stored.items()
    }
    features, differences, tails = {}, [], {}
    with problems.gather():
        features = orient(stored, labelled, max(rates.values()), options.layout, problems)
    for name, each in features.items():
        frames, expected, fps = each.shape[0], labelled[name], rates[name]
        lengths = f"{each.path} has {frames} frames ({frames / fps:g} s at {fps:g} a second)"
        if expected - frames > slack(expected, fps):
            ends = f"it ends at {lasts[name].end:g} s ({expected} frames)"
            problems.add(lasts[name].where, f"{ends}, but {lengths}")
        elif frames - expected <= max(2, fps / 2):
            differences.append(frames - expected)
            each = each.trimmed(min(frames, expected))
        elif expected < (1 - MAX_TAIL) * frames and not (each.fps or options.backbone):
            tails[name] = f"{lengths} and its labels have {expected} ({expected / fps:g} s)"
        features[name] = replace(each, fps=fps)
    if tails and len(tails) == len(features):
        problems.add(
            source,
            f"all features far outlast their labels: {next(iter(tails.values()))}; correct --fps, "
            f"or label the rest as {BACKGROUND} or {UNKNOWN}",
        )
    with problems.gather():
        options.notes.extend(describe_holes((features[name], rates[name]) for name in features))
    options.notes.extend(trim_notes(differences))
    used = {each.path for each in stored.values()}
    files = find_files(options.features) if options.features else {}
    if unused := sorted(name for name, file in files.items() if file not in used):
        options.notes.append(f"features without annotations are left out: {quoted(unused)}")
    return features
