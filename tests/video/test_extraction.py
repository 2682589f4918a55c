import json

import numpy as np
import pytest
from typer.testing import CliRunner

from foreact.cli.main import app
from foreact.core.errors import DataError, InputError
from foreact.training.datasets import load_datasets
from foreact.video.encoder import PictureEncoder
from foreact.video.extraction import extract, find_videos
from foreact.video.networks import describe
from tests.data.files import HEADER, numbers, write
from tests.evaluation.known import echo
from tests.video.clips import features_of, noise, write_video


@pytest.fixture
def encoded(monkeypatch):
    """A 1 for each picture that went through the network."""
    counts, encode = [], PictureEncoder.encode
    monkeypatch.setattr(PictureEncoder, "encode", lambda *a: counts.append(1) or encode(*a))
    return counts


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "videos").mkdir()
    for seed, name in enumerate("ab"):
        write_video(tmp_path / f"videos/{name}.mp4", noise(20, seed))
    return write(tmp_path, {"annotations.csv": HEADER + "a.mp4,0,20,x\nb,0,14,y\n"})


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_later_pictures_change_no_earlier_feature(tmp_path, backbone):
    write_video(tmp_path / "a.mp4", noise(6))
    write_video(tmp_path / "b.mp4", noise(3) + noise(6, seed=1)[30:])
    run("extract", tmp_path, "--out", tmp_path / "out", "--backbone", backbone, "--fps", 2)
    one, other = (np.load(tmp_path / f"out/{name}.npy") for name in "ab")
    assert one.shape == (12, 32)
    np.testing.assert_allclose(one[:6], other[:6], atol=1e-5)
    assert np.abs(one[6] - other[6]).max() > 0.01


def test_a_video_is_streamed_as_it_was_extracted(folder, backbone):
    made = extract(find_videos([folder / "videos"]), folder / "out", backbone=backbone, fps=3)
    frames, times = features_of(folder / "videos/a.mp4", made)
    np.testing.assert_allclose(frames, np.load(folder / "out/a.npy"), atol=1e-5)
    np.testing.assert_allclose(times, np.arange(60) / 3)


def test_an_interrupted_run_goes_on_where_it_stopped(folder, backbone, encoded):
    videos = find_videos([folder / "videos"])

    def interrupt(what, done, total):
        if done > 20:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        extract(videos, folder / "out", backbone=backbone, progress=interrupt)
    assert not (folder / "out/b.npy").exists()
    extract(videos, folder / "out")
    assert sum(encoded) == 40
    extract(videos, folder / "whole", backbone=backbone)
    np.testing.assert_allclose(
        *(np.load(folder / n / "b.npy") for n in ("out", "whole")), atol=1e-5
    )


def test_only_new_and_changed_videos_are_extracted_again(folder, backbone, encoded):
    command = "extract", folder / "videos", "--out", folder / "out", "--backbone", backbone
    run(*command)
    write_video(folder / "videos/b.mp4", noise(4))
    assert "1 extracted and 1 already done" in run(*command).stderr
    assert (sum(encoded), len(np.load(folder / "out/b.npy"))) == (44, 4)


def test_a_broken_video_is_named_and_the_rest_are_done(folder, backbone):
    write(folder, {"videos/a.mp4": "broken"})
    with pytest.raises(DataError, match=r"a\.mp4: cannot read"):
        extract(find_videos([folder / "videos"]), folder / "out", backbone=backbone)
    assert (folder / "out/b.npy").exists()


def test_features_of_different_kinds_never_share_a_folder(folder, backbone):
    videos = find_videos([folder / "videos"])
    extract(videos, folder / "out", backbone=backbone)
    with pytest.raises(DataError, match="at 1 fps"):
        extract(videos, folder / "out", fps=5)
    with pytest.raises(DataError, match=r"cropped to 0,0,1,0\.5 would not match"):
        extract(videos, folder / "out", crop="0,0,1,0.5")
    with pytest.raises(DataError, match="holds other features"):
        extract(videos, write(folder / "own", {"a.npy": numbers(9)}), backbone=backbone)


def test_a_crop_is_kept_for_later_videos_and_hides_the_rest_of_the_view(tmp_path, backbone):
    halves = zip(noise(2), noise(2, seed=1), strict=True)
    other_left = [(at, np.hstack([new[:, :16], old[:, 16:]])) for (at, old), (_, new) in halves]
    first, out = write_video(tmp_path / "a.mp4", noise(2)), tmp_path / "out"
    run("extract", first, "--out", out, "--backbone", backbone, "--crop", "0.5, 0, 1, 1")
    made = extract({"b": write_video(tmp_path / "b.mp4", other_left)}, out)
    assert made.crop == (0.5, 0, 1, 1)
    assert made.fingerprint != describe(backbone, 1).fingerprint
    np.testing.assert_array_equal(np.load(out / "a.npy"), np.load(out / "b.npy"))
    np.testing.assert_array_equal(features_of(first, made)[0], np.load(out / "a.npy"))


@pytest.mark.parametrize("crop", ["100,50,400,300", "0.5,0,0.5,1", "0,0,1", "nan,0,1,1", "left"])
def test_a_crop_that_is_not_a_part_of_the_view_is_refused(tmp_path, crop):
    with pytest.raises(InputError, match="shares of the view from 0 to 1"):
        extract({}, tmp_path, crop=crop)


def test_a_dataset_extracts_its_videos_by_itself_and_once(folder, backbone, encoded):
    assert "2 videos are yet to be extracted" in run("inspect", folder).stderr
    for asked in (backbone, None):
        [dataset] = load_datasets([folder], backbone=asked, split="all")
        assert (dataset.backbone.name, dataset.backbone.fps) == (backbone, 1)
        assert [each.frames().shape for each in dataset.train] == [(20, 32)] * 2
    assert sum(encoded) == 40
    assert json.loads(run("inspect", folder, "--json").stdout)["feature_dim"] == 32


def test_another_crop_of_a_dataset_goes_in_a_folder_of_its_own(folder, backbone):
    [whole] = load_datasets([folder], backbone=backbone)
    [half] = load_datasets([folder], backbone=backbone, crop=(0, 0, 0.5, 1))
    assert (whole.backbone.crop, half.backbone.crop) == (None, (0, 0, 0.5, 1))
    assert not np.allclose(whole.train[0].frames(), half.train[0].frames())


def test_a_bundles_backbone_leaves_other_features_alone(folder, backbone):
    write(folder, {"features/a.npy": numbers(20), "features/b.npy": numbers(14)})
    dictated = describe(backbone, 1)
    model = echo("a", input="features", backbone=dictated).manifest
    assert load_datasets([folder], model)[0].backbone == dictated
    assert load_datasets([folder], fps=1)[0].feature_dim == 5


def test_slips_in_the_table_show_before_any_extraction(folder, backbone, encoded):
    write(folder, {"annotations.csv": HEADER + "a,0,1,x\nc,0,1,x\n"})
    with pytest.raises(DataError, match="found no video for 'c'"):
        load_datasets([folder], backbone=backbone)
    assert not encoded


def test_real_clips_extract_with_the_default_backbone(real_data, tmp_path):
    run("extract", real_data / "samples/video", "--out", tmp_path)
    one, other = (np.load(path) for path in tmp_path.glob("*.npy"))
    assert one.shape == other.shape == (5, 768)
    assert np.linalg.norm(one[0] - one[1]) < np.linalg.norm(one[0] - other[0]) / 2
