import numpy as np

from foreact.core.readers import list_splits, read_dataset, read_labels
from tests.data.files import HEADER, by_name, write


def test_breakfast_is_whole_and_split_by_person(real_data):
    dataset = read_dataset(real_data / "breakfast", fps=15, split=1)
    assert (len(dataset.train), len(dataset.test), len(dataset.actions)) == (1460, 252, 48)
    assert {each.subject for each in dataset.test} == {f"P{n:02}" for n in range(3, 16)}
    first = dataset.test[0]
    decoded = real_data / f"breakfast/decoded/split1/obs0.2/{first.name}.txt"
    assert abs(len(read_labels(decoded, dataset.actions)) - 0.2 * len(first.labels)) <= 1


def test_50salads_as_one_table_reads_like_its_published_form(real_data, tmp_path):
    published = read_dataset(real_data / "50salads", fps=30, split=1)
    rows = [
        f"{name},{first / 30:.3f},{stop / 30:.3f},{published.actions[action]}\n"
        for name, each in by_name(published).items()
        for first, stop, action in each.segments
    ]
    plain = read_dataset(write(tmp_path, {"annotations.csv": HEADER + "".join(rows)}), fps=30)
    assert sorted(plain.actions) == sorted(published.actions)
    renumbered = np.array([published.actions.index(action) for action in plain.actions])
    assert by_name(plain).keys() == by_name(published).keys()
    for name, each in by_name(published).items():
        np.testing.assert_array_equal(renumbered[by_name(plain)[name].labels], each.labels)
        assert by_name(plain)[name].fingerprint == each.fingerprint


def test_accelerometer_and_text_features_need_no_special_case(real_data):
    sensors = read_dataset(
        real_data / "50salads-features", fps=3, split=1, features="accelerometer"
    )
    fisher = read_dataset(real_data / "samples/breakfast-fisher", fps=15)
    for dataset, width in ((sensors, 30), (fisher, 64)):
        assert all(each.frames().shape == (len(each.labels), width) for each in dataset.train)


def test_epic_kitchens_has_its_published_counts(real_data):
    official = read_dataset(real_data / "epic55", fps=1, split=7)
    assert len(list_splits(real_data / "epic55")) == 7
    assert len({each.subject for each in official.test}) == 4
    # Two of the published rows repeat others.
    assert sum(len(each.segments) for each in by_name(official).values()) == 28_472 - 2
    split = read_dataset(real_data / "epic55/egotopo_split", fps=60)
    assert (len(split.train), len(split.test), split.feature_dim) == (205, 67, 125 + 352)
    assert split.actions[:3] == ("take", "put", "open")
