"""Features with a header row: their names say which is which, whatever their order."""

from collections.abc import Sequence
from dataclasses import replace

from foreact.core.dataset import Dataset, Recording
from foreact.core.errors import DataError, quoted
from foreact.core.info import Signature


def column_order(where: object, found: Sequence[str], wanted: Sequence[str]) -> list[int] | None:
    """Where each of the `wanted` columns is; None if they are in place, or either has no names."""
    if not found or not wanted or tuple(found) == tuple(wanted):
        return None
    if sorted(found) != sorted(wanted):
        missing, other = sorted({*wanted} - {*found}), sorted({*found} - {*wanted})
        raise DataError(
            f"{where}: expected the columns {quoted(tuple(wanted))}, in any order"
            + (f"; it lacks {quoted(missing)}" if missing else "")
            + (f"; it also has {quoted(other)}" if other else "")
        )
    return [found.index(name) for name in wanted]


def model_columns(model: Signature, found: Sequence[str]) -> tuple[str, ...]:
    """Class scores may be headed by their actions, or by anything else."""
    if model.input == "features":
        return model.columns
    actions = tuple(action.casefold() for action in model.vocabulary)
    return () if set(actions).isdisjoint(found) else actions


def arranged(where: object, dataset: Dataset, wanted: tuple[str, ...]) -> Dataset:
    """`dataset`, with its features in the order of `wanted`."""
    if (order := column_order(where, dataset.columns, wanted)) is None:
        return dataset
    return dataset.changed(lambda each: _picked(each, order), columns=wanted)


def _picked(recording: Recording, order: list[int]) -> Recording:
    blocks = len(recording.pooled.statistics) if recording.pooled else 1
    places = [block * len(order) + place for block in range(blocks) for place in order]
    return replace(recording, features=lambda: recording.frames()[:, places])
