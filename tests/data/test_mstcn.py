import numpy as np
import psutil
import pytest

from foreact.core.readers import list_splits, read_dataset, read_labels
from foreact.core.readers.splits import subjects_from_names
from tests.data.files import by_name, numbers, refusal, spelled, write

LENGTHS = {"a": 100, "b": 120, "c": 140}


@pytest.fixture
def folder(tmp_path):
    labels = {
        f"groundTruth/{n}.txt": "take\n" * 40 + "cut\n" * (t - 40) for n, t in LENGTHS.items()
    }
    splits = {"splits/train.split1.bundle": "a.txt\nb.txt\n", "splits/test.split1.bundle": "c.txt"}
    return write(tmp_path, {"mapping.txt": "1 cut\n0 take\n", **labels, **splits})


def add_features(folder, turn=False, extra=0, lengths=LENGTHS):
    arrays = {name: numbers(frames + extra) for name, frames in lengths.items()}
    write(folder, {f"features/{n}.npy": each.T if turn else each for n, each in arrays.items()})
    return arrays


def test_labels_become_frames_and_segments(folder):
    dataset = read_dataset(folder, fps=10)
    assert (dataset.actions, dataset.feature_dim) == (("take", "cut"), None)
    assert dataset.test[0].segments.tolist() == [[0, 40, 0], [40, 140, 1]]
    assert dataset.test[0].duration == 14


@pytest.mark.parametrize(
    "listed",
    ["a.txt\nb.txt", "#bundle\r\n./data/groundTruth/a.txt\r\n./data/groundTruth/b.txt\r\n"],
)
def test_both_forms_of_split_file_give_every_video(folder, listed):
    write(folder, {"splits/train.split1.bundle": listed})
    assert [each.name for each in read_dataset(folder, fps=10).train] == ["a", "b"]


def test_a_split_must_be_chosen_once_there_are_several(folder):
    write(folder, {"splits/train.split10.bundle": "c", "splits/test.split10.bundle": "a\nb"})
    assert list_splits(folder) == ["1", "10"]
    assert "one of 1, 10, got none" in refusal(folder, fps=10)
    assert [each.name for each in read_dataset(folder, fps=10, split=10).train] == ["c"]
    everything = read_dataset(folder, fps=10, split="all")
    assert len(everything.train) == len(everything.test) == 3


def test_a_split_that_leaks_is_refused(folder):
    write(folder, {"splits/test.split1.bundle": "a.txt\nc.txt\n"})
    assert "trains and tests on 'a'" in refusal(folder, fps=10)


def test_the_rate_is_never_guessed(folder):
    assert "pass --fps" in refusal(folder)


@pytest.mark.parametrize("turn", [False, True])
def test_either_orientation_gives_the_same_frames(folder, turn):
    arrays = add_features(folder, turn)
    dataset = read_dataset(folder, fps=10)
    assert dataset.feature_dim == 5
    for name, each in by_name(dataset).items():
        np.testing.assert_array_equal(each.frames(), arrays[name])


def test_a_square_array_follows_the_rest_of_its_dataset(folder):
    arrays = {name: numbers(frames, 100) for name, frames in LENGTHS.items()}
    write(folder, {f"features/{name}.npy": each.T for name, each in arrays.items()})
    np.testing.assert_array_equal(by_name(read_dataset(folder, fps=10))["a"].frames(), arrays["a"])


def test_an_orientation_that_labels_cannot_settle_names_the_option(tmp_path):
    square = numbers(30, 30)
    files = {"mapping.txt": "0 x", "groundTruth/a.txt": "x\n" * 30, "features/a.npy": square}
    assert "--layout" in refusal(write(tmp_path, files), fps=1)
    turned = read_dataset(tmp_path, fps=1, layout="DT").train[0]
    np.testing.assert_array_equal(turned.frames(), square.T)


@pytest.mark.parametrize("extra", [-3, 4])
def test_a_few_frames_of_difference_are_trimmed_and_mentioned(folder, extra):
    add_features(folder, extra=extra)
    dataset = read_dataset(folder, fps=10)
    last = dataset.test[0]
    assert len(last.frames()) == len(last.labels) == last.segments[-1, 1] == 140 + min(extra, 0)
    assert f"up to {abs(extra)} frames" in dataset.notes[0]


def test_another_rate_is_an_error_with_both_lengths_until_it_is_stated(folder):
    add_features(folder, lengths={name: frames // 2 for name, frames in LENGTHS.items()})
    assert "expected 140 frames like its labels, got 70" in refusal(folder, fps=10)
    assert spelled(read_dataset(folder, fps=5, label_fps=10))["c"] == ["take"] * 20 + ["cut"] * 50


def test_all_problems_are_listed_at_once(folder):
    arrays = add_features(folder)
    arrays["b"][7, 2] = np.inf
    write(folder, {"groundTruth/a.txt": "take\ntake\ncutt\n", "features/b.npy": arrays["b"]})
    (folder / "features/c.npy").unlink()
    message = refusal(folder, fps=10)
    assert (
        "a.txt, line 3: expected one of the 2 actions, got 'cutt'; did you mean 'cut'?" in message
    )
    assert "b.npy: expected finite numbers, got inf at [7, 2]" in message
    assert "no features for 'c'" in message


def test_features_hold_no_file_open_until_they_are_used(folder):
    add_features(folder)
    dataset = read_dataset(folder, fps=10)
    assert not [each for each in psutil.Process().open_files() if str(folder) in each.path]
    frames = dataset.train[0].frames()
    assert not frames.flags.owndata and not frames.flags.writeable


def test_recognised_labels_read_in_the_result_format_too(tmp_path):
    write(tmp_path, {"result": "### Frame level recognition: ###\ntake take cut"})
    assert read_labels(tmp_path / "result", ["cut", "take"]).tolist() == [1, 1, 0]


def test_a_subject_is_the_name_up_to_its_first_number():
    names = ["P03_cam01_P03_cereals", "rgb-01-1", "rgb-02-2", "S1_Tea_C1"]
    assert list(subjects_from_names(names).values()) == ["P03", "rgb-01", "rgb-02", "S1"]
    one_day = [f"2026-05-01-take{number}" for number in range(9)]
    assert list(subjects_from_names(one_day).values()) == one_day
