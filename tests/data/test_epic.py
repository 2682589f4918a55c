import numpy as np
import pytest

from foreact.core.readers import list_splits, read_dataset
from tests.data.files import by_name, numbers, refusal, spelled, write

COLUMNS = "uid,participant_id,video_id,start_timestamp,stop_timestamp,verb,verb_class,all_nouns\n"


@pytest.fixture
def split(tmp_path):
    return write(
        tmp_path,
        {
            "train_S1.csv": "P01/P01_01\t30\t50\t0\t1\nP01/P01_01\t10\t60\t2\t0\n",
            "train_S1_nframes.csv": "P01/P01_01\t100\n",
            "val_S1.csv": "P02/P02_01\t1\t80\t1\t3\n",
            "val_S1_nframes.csv": "P02/P02_01\t80\n",
        },
    )


def test_overlapping_segments_are_kept_as_labelled(split):
    dataset = read_dataset(split, fps=4)
    assert dataset.actions == ("verb_0", "verb_1", "verb_2", "background")
    assert dataset.train[0].segments.tolist() == [[10, 60, 2], [30, 50, 0]]
    assert dataset.train[0].labels[[9, 10, 30, 50, 60]].tolist() == [3, 2, 0, 2, 3]
    assert read_dataset(split, fps=4, labels_only=True).feature_dim is None


def test_the_frames_before_a_cut_hold_just_the_segments_ended_by_then(split):
    dataset = read_dataset(split, fps=4)
    frames = dataset.train[0].frames()
    assert (frames.shape, frames.dtype, dataset.feature_dim) == ((100, 7), np.uint8, 7)
    seen = {cut: np.flatnonzero(frames[:cut].any(axis=0)).tolist() for cut in (49, 50, 59, 60)}
    assert seen == {49: [], 50: [0, 4], 59: [0, 4], 60: [0, 2, 3, 4]}
    assert frames[:, 0].sum() == 4


def test_published_features_at_their_own_rate_take_the_place_of_the_labels(split):
    write(split, {"i3d/P01_01.npy": numbers(10, 2048).T, "i3d/P02_01.npy": numbers(8, 2048).T})
    dataset = read_dataset(split, features="i3d", fps=6, label_fps=60)
    assert dataset.train[0].frames().shape == (10, 2048)
    assert dataset.train[0].segments.tolist() == [[1, 6, 2], [3, 5, 0]]


def test_faults_in_a_split_name_their_lines(split):
    write(split, {"val_S1.csv": "P02/P02_01\t9\t3\t1\t3\nP09/P09_01\t1\t2\t1\t3\nP02/P02_01\t1\n"})
    message = refusal(split, fps=60)
    assert all(f"val_S1.csv, line {line}" in message for line in (1, 2, 3))


def test_the_official_table_has_verb_classes_and_folds_of_four_subjects(tmp_path):
    rows = "".join(
        f"0,P{n:02},P{n:02}_01,00:00:00.00,00:00:01.00,take,0,\"['a', 'b']\"\n"
        f"1,P{n:02},P{n:02}_01,00:00:02.00,00:00:03.00,pick-up,0,[]\n"
        for n in range(8)
    )
    write(tmp_path, {"EPIC_train_action_labels.csv": "Labels\n" + COLUMNS.upper() + rows})
    assert list_splits(tmp_path) == ["1", "2"]
    dataset = read_dataset(tmp_path, fps=1, split=2)
    assert [each.subject for each in dataset.test] == ["P04", "P05", "P06", "P07"]
    assert spelled(dataset)["P00_01"] == ["take", "background", "take"]
    assert len(by_name(read_dataset(tmp_path / "EPIC_train_action_labels.csv"))) == 8


def test_with_a_track_the_nouns_run_beside_the_verbs(split):
    dataset = read_dataset(split, fps=4, track="verb")
    assert (dataset.feature_dim, dataset.parallel[1]) == (None, "noun_1")
    assert np.flatnonzero(dataset.train[0].frames()[35]).tolist() == [0, 4, 5]


def test_epic_100_takes_its_own_classes_and_sides(tmp_path):
    header = "narration_id,participant_id,video_id,start_timestamp,stop_timestamp,verb,verb_class\n"
    files = {
        "EPIC_100_train.csv": header + "n,P01,P01_01,0:00,0:05,put-on,1\n",
        "EPIC_100_validation.csv": header + "n,P02,P02_01,0:00,0:05,put-down,1\n",
        "EPIC_100_verb_classes.csv": "id,key\n1,put\n",
        "EPIC_verb_classes.csv": "verb_id,class_key\n1,other\n",
    }
    dataset = read_dataset(write(tmp_path, files))
    assert (dataset.actions, [each.name for each in dataset.test]) == (("put",), ["P02_01"])
    assert read_dataset(tmp_path / "EPIC_100_validation.csv").actions == ("put",)
