import datetime

import numpy as np
import openpyxl
import pytest

from foreact.core.readers import HELD_OUT, list_splits, read_dataset, subject_hash
from tests.data.files import HEADER, by_name, numbers, refusal, spelled, write

CLEAN = HEADER + "a,0,1.5,café\na,1.5,62.25,NA\nb,0.5,2,take cup\n"
AS_SAVED = {
    "semicolons": "video;start;end;action\na;0;1,5;café\na;1,5;62,250;NA\nb;0,5;2;take cup\n",
    "excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old line ends": CLEAN.replace("\n", "\r"),
    "header": CLEAN.replace(HEADER, " Video ,START (s), End time,Action\n"),
    "extras": "n,action,end,start,video,\n1,café,1.5,0,a,x\n2,NA,62.25,1.5,a\n3,take cup,2,.5,b",
    "blank rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "title": 'Kitchen study, "week 3"\n\n' + CLEAN,
    "unsorted": HEADER + "b,0.5,2,take cup\na,1.5,62.25,NA\na,0,1.5,café\n",
    "joined": CLEAN.replace("b,", "\ufeff" + HEADER + "b,"),
    "accents and spaces": CLEAN.replace("é", "e\u0301 ").replace("take cup", '"take\u00a0cup"'),
    "clock": HEADER + "a,0:00:00,0:01.5,café\na,00:00:01.50,1:02.25,NA\nb,0.5,0:02,take cup\n",
    "file names": CLEAN.replace("\na,", "\nvideos\\a.MP4,"),
}


def table(folder, text, **features):
    arrays = {f"features/{name}.npy": each for name, each in features.items()}
    return write(folder, {"annotations.csv": text, **arrays})


@pytest.mark.parametrize("form", AS_SAVED)
def test_a_table_as_people_save_it_reads_like_a_clean_one(tmp_path, form):
    clean = read_dataset(table(tmp_path / "clean", CLEAN))
    assert clean.actions == ("NA", "café", "take cup", "background")
    assert by_name(clean)["a"].segments.tolist() == [[0, 150, 1], [150, 6225, 0]]
    assert spelled(read_dataset(table(tmp_path / "saved", AS_SAVED[form]))) == spelled(clean)


def test_a_workbook_reads_like_the_csv(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet()
    for row in (
        ["Kitchen study"],
        [],
        ["Video", "Start", "End", "Action"],
        ["a", 0, datetime.time(0, 0, 1, 500_000), "café"],
        [None, "1.5", datetime.timedelta(seconds=62.25), "NA"],
        [7, 0.5, 2, "take cup"],
    ):
        sheet.append(row)
    sheet.merge_cells("A4:A5")
    book.save(tmp_path / "annotations.xlsx")
    expected = read_dataset(table(tmp_path / "clean", CLEAN.replace("b,", "7,")))
    assert spelled(read_dataset(tmp_path)) == spelled(expected)
    assert "found annotations.csv and annotations.xlsx" in refusal(table(tmp_path, CLEAN))


def test_gaps_are_background_and_a_question_mark_is_unlabelled(tmp_path):
    dataset = read_dataset(table(tmp_path, HEADER + "a,1,2,x\na,3,4,?\na,4,5,x\n"), fps=1)
    assert spelled(dataset)["a"] == ["background", "x", "background", "?", "x"]
    assert dataset.train[0].segments.tolist() == [[1, 2, 0], [4, 5, 0]]


def test_background_exists_only_for_gaps_and_takes_the_users_spelling(tmp_path):
    assert read_dataset(table(tmp_path, HEADER + "a,0,2,x\n")).actions == ("x",)
    own = read_dataset(table(tmp_path, HEADER + "a,0,1,Background\na,2,3,x\n"), fps=1)
    assert spelled(own)["a"] == ["Background", "Background", "x"]


def test_of_overlapping_segments_the_latest_start_wins_while_it_lasts(tmp_path):
    dataset = read_dataset(table(tmp_path, HEADER + "a,2,3,i\na,0,1,s\na,0,5,o\na,4,6,n\n"), fps=1)
    assert "".join(spelled(dataset)["a"]) == "soionn"
    assert len(dataset.train[0].segments) == 4


def test_all_problems_are_listed_at_once_with_file_and_line(tmp_path):
    rows = "a,0,2,cut\na,5,3,cut\na,NaN,9,cut\na,1,2,\n"
    rows += "b,0,2,cut\nc,0,2,Cut\na,1,5,2,5,cut\nd,0,2,cut\n"
    write(tmp_path, {"features/d.csv": "1,2\n3,inf\n"})
    message = refusal(table(tmp_path, HEADER + rows, a=numbers(20)), fps=10)
    for expected in (
        "annotations.csv, line 3: expected an end after the start 5, got 3",
        "annotations.csv, line 4: start: expected seconds",
        "annotations.csv, line 5: action is empty",
        "annotations.csv, line 6: found no features for 'b'",
        "annotations.csv, line 7: expected 'cut' as spelled above, got 'Cut'",
        "annotations.csv, line 8: expected 4 cells like the header, got 6",
        "d.csv, line 2, column 2: expected a finite number",
    ):
        assert expected in message


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (HEADER + 'a,0.5,"1,234",x\n', "line 2: end: expected a number in which ','"),
        ("video;start;end;action\na;0,5;1.234;x\n", "line 2: end: expected a number in which '.'"),
        ("video,start (ms),end (ms),action\na,0,500,x\n", "expected a header with the columns"),
        (HEADER + 'a,0,1,"x\na,1,2,y\n', "line 2: a quote is never closed"),
        (HEADER + "a,1767225600,1767225601,x\n", "a time since the start of the recording"),
        (HEADER + "a,0,9000000,x\n", "expected at most 500,000,000 frames"),
        (HEADER + "a,09:15:00,09:15:30,x\n", "count times from each recording's start"),
        (HEADER + "Take1,0,1,x\ntake1.mp4,1,2,y\n", "line 3: expected 'Take1' as spelled above"),
        ("video,start,end,action,subject\na,0,1,x,Al\nb,0,1,x,al\n", "'Al' as spelled above"),
        (HEADER + "a,0:75,1:80,x\n", "h:mm:ss.f"),
        (HEADER + "a,0,1,<end>\n", "remove this row"),
        ("video,start,end,end,action\na,0,1,2,x\n", "one column 'end'"),
        (
            "video,start,end,action,subject\na,0,1,x,Al\na,1,2,x,Bo\n",
            "line 3: expected one subject",
        ),
        (CLEAN.encode("cp1252"), "line 2: expected UTF-8"),
        (HEADER, "only the header"),
        ("", "an empty file"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_refused_with_its_cause(tmp_path, text, cause):
    assert cause in refusal(table(tmp_path, text))


def test_features_need_their_rate(tmp_path):
    folder = table(tmp_path, HEADER + "a,0,4,x\n", a=numbers(40))
    assert "pass --fps" in refusal(folder)
    assert read_dataset(folder, fps=10).feature_dim == 5
    assert read_dataset(folder, labels_only=True).feature_dim is None


def test_time_that_the_annotator_never_reached_is_unlabelled(tmp_path):
    rows = "a,0,9,x\nb,30,32,x\nb,35,40,x\n"
    dataset = read_dataset(table(tmp_path, HEADER + rows, a=numbers(12), b=numbers(40)), fps=1)
    assert spelled(dataset)["a"] == ["x"] * 9 + ["?"] * 3
    assert spelled(dataset)["b"] == ["?"] * 30 + ["x"] * 2 + ["background"] * 3 + ["x"] * 5
    assert "after the last label is unlabelled" in dataset.notes[0]


@pytest.mark.parametrize(("fps", "labelled"), [(30, 600), (5, 100)])
def test_a_wrong_rate_is_an_error_with_both_lengths(tmp_path, fps, labelled):
    message = refusal(table(tmp_path, HEADER + "a,0,20,x\n", a=numbers(200)), fps=fps)
    assert "200 frames" in message.replace(str(tmp_path), "") and f"{labelled}" in message


def test_labels_a_little_past_the_features_are_trimmed(tmp_path):
    dataset = read_dataset(table(tmp_path, HEADER + "a,0,20.2,x\n", a=numbers(200)), fps=10)
    assert dataset.train[0].segments.tolist() == [[0, 200, 0]]
    assert "up to 2 frames" in dataset.notes[0]


def test_features_may_lie_in_subfolders(tmp_path):
    write(tmp_path, {"features/day1/a.npy": numbers(9), "features/day2/b.1.npy": numbers(9)})
    dataset = read_dataset(table(tmp_path, HEADER + "a,0,9,x\nday2/b.1,0,9,x\n"), fps=1)
    assert set(by_name(dataset)) == {"a", "day2/b.1"}


def test_files_may_order_their_named_columns_differently_but_not_have_others(tmp_path):
    files = {"features/a.csv": "x,y\n" + "1,2\n" * 9, "features/b.csv": "y,x\n" + "2,1\n" * 9}
    folder = table(write(tmp_path, files), HEADER + "a,0,9,x\nb,0,9,x\n")
    dataset = read_dataset(folder, fps=1)
    assert dataset.columns == ("x", "y")
    assert by_name(dataset)["b"].frames().tolist() == [[1, 2]] * 9
    write(folder, {"features/b.csv": "x,z\n" + "1,3\n" * 9})
    assert "b.csv: expected the columns ('x', 'y')" in refusal(folder, fps=1)


def rows_for(count, subjects=None):
    rows = (f"take{n},0,1,x,{f's{n % subjects}' if subjects else ''}\n" for n in range(count))
    return "video,start,end,action,subject\n" + "".join(rows)


def test_the_hash_of_a_subject_is_fixed_for_ever():
    assert subject_hash("abc") == 0xBA7816BF8F01 / 2**48


def test_adding_recordings_never_moves_an_old_one(tmp_path):
    before = read_dataset(table(tmp_path, rows_for(40)))
    after = read_dataset(table(tmp_path, rows_for(400)))
    assert {each.name for each in before.train} < {each.name for each in after.train}
    assert {each.name for each in before.test} < {each.name for each in after.test}
    assert all(subject_hash(each.subject) < HELD_OUT for each in after.test)
    assert 60 < len(after.test) < 100


def test_the_folds_test_every_subject_once_and_whole(tmp_path):
    folder, tested = table(tmp_path, rows_for(120, subjects=40)), []
    for split in list_splits(folder):
        dataset = read_dataset(folder, split=split)
        assert not {each.subject for each in dataset.train} & {
            each.subject for each in dataset.test
        }
        tested += [each.name for each in dataset.test]
    assert sorted(tested) == sorted(f"take{n}" for n in range(120))


@pytest.mark.parametrize("subjects", [None, 1, 2])
def test_a_handful_of_recordings_leaves_something_on_both_sides(tmp_path, subjects):
    for count in range(2, 7):
        for split in "12345":
            dataset = read_dataset(table(tmp_path, rows_for(count, subjects)), split=split)
            assert dataset.train and dataset.test
    assert len(read_dataset(table(tmp_path, rows_for(1, subjects))).train) == 1


@pytest.mark.parametrize("fps", [0.5, 3, 29.97])
def test_random_frame_labels_survive_being_written_as_times(tmp_path, fps):
    stops = np.cumsum(np.random.default_rng(0).integers(1, 400, 300))
    spans = list(zip([0, *stops], stops, strict=False))
    rows = "".join(f"a,{a / fps:.3f},{b / fps:.3f},x{n % 7}\n" for n, (a, b) in enumerate(spans))
    segments = read_dataset(table(tmp_path, HEADER + rows), fps=fps).train[0].segments
    np.testing.assert_array_equal(segments[:, :2], spans)
