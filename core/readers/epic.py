"""EPIC-KITCHENS in its official CSV. The actions are the verb classes."""

from dataclasses import replace
from pathlib import Path

from foreact.core.dataset import Dataset
from foreact.core.readers import plain
from foreact.core.readers.annotations import OPTIONAL, REQUIRED, check_rows, find_table
from foreact.core.readers.options import Options
from foreact.core.readers.problems import Problems
from foreact.core.readers.splits import ALL, choose_split, split_by_hash
from foreact.core.readers.table import Columns, has_columns, read_table

OFFICIAL = "EPIC_train_action_labels.csv"
FOLD_SUBJECTS = 4
TRACKS = ("verb", "noun")
VERBS = {"id": ("verb_class",), "name": ("verb",)}


def recognises(path: Path) -> bool:
    return has_columns(_table(path), VERBS | {"start": ("start_timestamp",)})


def list_splits(path: Path) -> list[str]:
    return list(_folds(_table(path)))


def read(path: Path, options: Options) -> Dataset:
    table, problems = _table(path), Problems()
    rows = []
    for track in TRACKS if wants_nouns(options) else TRACKS[:1]:
        names, columns = _names(table, track), REQUIRED | {"action": (f"{track}_class",)}
        rows += [
            (where, row | {"track": track, "action": names.get(row["action"], row["action"])})
            for where, row in read_table(table, columns, OPTIONAL, problems).rows
        ]
    annotations = check_rows(rows, problems)
    dataset = plain.assemble(table, annotations, options, problems)
    if options.split in (None, ALL):
        return split_by_hash(path, dataset, options.split)
    folds = _folds(table)
    held = folds[choose_split(path, list(folds), options.split)]
    return replace(
        dataset,
        notes=(*dataset.notes, f"the split is by subject: it tests on {', '.join(held)}"),
        split=str(options.split),
        train=tuple(each for each in dataset.train if each.subject not in held),
        test=tuple(each for each in dataset.train if each.subject in held),
    )


def wants_nouns(options: Options) -> bool:
    """The nouns are a second track only when a track is asked for."""
    return bool(options.track or (options.model and options.model.parallel))


def class_names(folder: Path, kind: str) -> dict[str, str]:
    """Each verb or noun class by its number, from the official list in or beside `folder`."""
    for place in (folder, folder.absolute().parent):
        if (path := place / f"EPIC_{kind}_classes.csv").is_file():
            columns = {"id": (f"{kind}_id",), "name": ("class_key",)}
            return {row["id"]: row["name"] for row in _rows(path, columns)}
    return {}


def _table(path: Path) -> Path:
    return find_table(path) or path / OFFICIAL


def _rows(table: Path, columns: Columns) -> list[dict[str, str]]:
    return [row for _, row in read_table(table, columns, {}, Problems()).rows]


def _names(table: Path, kind: str) -> dict[str, str]:
    """Without the official list, a class is named after its first word in the table."""
    if names := class_names(table.parent, kind):
        return names
    rows = _rows(table, {"id": (f"{kind}_class",), "name": (kind,)})
    return {row["id"]: row["name"] for row in reversed(rows)}


def _folds(table: Path) -> dict[str, list[str]]:
    """Ke et al. test on four subjects at a time. They drew them at random; these go in order."""
    subjects = sorted({row["subject"] for row in _rows(table, {"subject": OPTIONAL["subject"]})})
    starts = range(0, len(subjects), FOLD_SUBJECTS)
    return {str(fold): subjects[at : at + FOLD_SUBJECTS] for fold, at in enumerate(starts, 1)}
