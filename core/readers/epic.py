"""EPIC-KITCHENS in its official CSV. The actions are the verb classes."""

from dataclasses import replace
from pathlib import Path

from foreact.core.dataset import Dataset
from foreact.core.readers import plain
from foreact.core.readers.annotations import OPTIONAL, REQUIRED, check_rows, find_table
from foreact.core.readers.cells import NUMBER, number, respelled
from foreact.core.readers.options import Options
from foreact.core.readers.problems import Problems
from foreact.core.readers.splits import ALL, choose_split
from foreact.core.readers.table import Columns, Records, has_columns, read_table

OFFICIAL = {
    "EPIC_train_action_labels.csv": "",
    "EPIC_100_train.csv": "train",
    "EPIC_100_validation.csv": "test",
}
"""The tables that a folder may hold, and the side that each is."""
FOLD_SUBJECTS = 4
TRACKS = ("verb", "noun")
VERBS = {"id": ("verb_class",), "name": ("verb",), "start": ("start_timestamp",)}


def recognises(path: Path) -> bool:
    return any(has_columns(table, VERBS) for table in _tables(path))


def list_splits(path: Path) -> list[str]:
    tables = _tables(path)
    return ["1"] if len(tables) > 1 else list(_folds(tables[0]))


def read(path: Path, options: Options) -> Dataset:
    tables, problems, rows = _tables(path), Problems(), []
    for track in TRACKS if wants_nouns(options) else TRACKS[:1]:
        names, columns = _names(tables, track, options), REQUIRED | {"action": (f"{track}_class",)}
        for table in tables:
            more = {"track": track, "split": OFFICIAL[table.name] if len(tables) > 1 else ""}
            rows += [
                (where, row | more | {"action": names.get(_number(row["action"]), row["action"])})
                for where, row in read_table(table, columns, OPTIONAL, problems).rows
            ]
    annotations = check_rows([Records(rows)], options, problems)
    dataset = plain.assemble(tables[0], annotations, options, problems)
    if len(tables) > 1 or options.split in (None, ALL):
        return plain.split(path, dataset, annotations, options)
    folds = _folds(tables[0])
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


def class_names(folder: Path, kind: str, edition: str = "EPIC") -> dict[str, str]:
    """Each verb or noun class by its number, from the official list in or beside `folder`."""
    for place in (folder, folder.absolute().parent):
        if (path := place / f"{edition}_{kind}_classes.csv").is_file():
            columns = {"id": (f"{kind}_id", "id"), "name": ("class_key", "key")}
            return {_number(row["id"]): row["name"] for row in _rows(path, columns)}
    return {}


def _number(cell: str) -> str:
    """A spreadsheet may save the class 7 as 7.0."""
    return f"{number(cell, '.,'):g}" if NUMBER.fullmatch(respelled(cell)) else cell


def _tables(path: Path) -> list[Path]:
    if table := find_table(path):
        return [table]
    found = [path / name for name in OFFICIAL if (path / name).is_file()]
    return found[:1] if found and not OFFICIAL[found[0].name] else found


def _rows(table: Path, columns: Columns) -> list[dict[str, str]]:
    return [row for _, row in read_table(table, columns, {}, Problems()).rows]


def _names(tables: list[Path], kind: str, options: Options) -> dict[str, str]:
    """The two editions number their classes differently."""
    edition = "EPIC_100" if has_columns(tables[0], {"id": ("narration_id",)}) else "EPIC"
    if names := class_names(tables[0].parent, kind, edition):
        return names
    options.notes.append(
        f"without {edition}_{kind}_classes.csv, a class is named by its first {kind}"
    )
    columns = {"id": (f"{kind}_class",), "name": (kind,)}
    rows = [row for table in tables for row in _rows(table, columns)]
    return {_number(row["id"]): row["name"] for row in reversed(rows)}


def _folds(table: Path) -> dict[str, list[str]]:
    """Ke et al. test on four subjects at a time. They drew them at random; these go in order."""
    subjects = sorted({row["subject"] for row in _rows(table, {"subject": OPTIONAL["subject"]})})
    starts = range(0, len(subjects), FOLD_SUBJECTS)
    return {str(fold): subjects[at : at + FOLD_SUBJECTS] for fold, at in enumerate(starts, 1)}
