import json
import shutil

import numpy as np
import pytest
from typer.testing import CliRunner

from foreact.cli.dataset_options import load_dataset, load_datasets
from foreact.cli.main import app
from foreact.core.errors import DataError, SetupError
from foreact.video import watch
from foreact.video.encoder import Encoder
from foreact.video.extraction import extract, find_videos
from tests.data.files import HEADER, numbers, write
from tests.evaluation.known import echo
from tests.video.clips import noise, write_backbone, write_video


@pytest.fixture
def encoded(monkeypatch):
    """How many pictures went through the network in each call."""
    counts, encode = [], Encoder.encode
    monkeypatch.setattr(Encoder, "width", 32)
    monkeypatch.setattr(Encoder, "encode", lambda *a: counts.append(len(a[1])) or encode(*a))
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


def test_a_video_is_watched_as_it_was_extracted(folder, backbone):
    made = extract(find_videos([folder / "videos"]), folder / "out", backbone=backbone, fps=3)
    frames, times = map(
        np.concatenate, zip(*watch(str(folder / "videos/a.mp4"), made), strict=True)
    )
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
    with pytest.raises(DataError, match="at 1 a second"):
        extract(videos, folder / "out", fps=5)
    with pytest.raises(DataError, match="holds other features"):
        extract(videos, write(folder / "own", {"a.npy": numbers(9)}), backbone=backbone)


def test_a_backbone_is_known_by_its_weights_wherever_it_lies(folder, backbone):
    made = Encoder(backbone, 2).backbone
    moved = str(shutil.copytree(backbone, folder / "moved"))
    assert Encoder.of(made.model_copy(update={"name": moved})).backbone.name == moved
    other = write_backbone(folder / "other", seed=1)
    with pytest.raises(SetupError, match="not the one that made the earlier features"):
        Encoder.of(made.model_copy(update={"name": other}))
    with pytest.raises(SetupError, match="cannot load the backbone"):
        Encoder(str(folder / "videos"), 2)
    with pytest.raises(SetupError, match="to be a folder or a model"):
        Encoder(str(folder / "missing"), 2)


def test_a_dataset_extracts_its_videos_by_itself_and_once(folder, backbone, encoded):
    assert "2 videos are yet to be extracted" in run("inspect", folder).stderr
    for asked in (backbone, None):
        dataset = load_dataset(folder, backbone=asked, split="all")
        assert (dataset.backbone.name, dataset.backbone.fps) == (backbone, 1)
        assert [each.frames().shape for each in dataset.train] == [(20, 32)] * 2
    assert sum(encoded) == 40
    assert json.loads(run("inspect", folder, "--json").stdout)["actions"]["background"] == 6


def test_a_bundles_backbone_leaves_other_features_alone(folder, backbone):
    write(folder, {"features/a.npy": numbers(20), "features/b.npy": numbers(14)})
    dictated = Encoder(backbone, 1).backbone
    model = echo("a", input="features", backbone=dictated).manifest
    assert load_datasets([folder], model)[0].backbone == dictated
    assert load_dataset(folder, fps=1).feature_dim == 5


def test_slips_in_the_table_show_before_any_extraction(folder, backbone, encoded):
    write(folder, {"annotations.csv": HEADER + "a,0,1,x\nc,0,1,x\n"})
    with pytest.raises(DataError, match="found no video for 'c'"):
        load_dataset(folder, backbone=backbone)
    assert not encoded


def test_real_clips_extract_with_the_default_backbone(real_data, tmp_path):
    run("extract", real_data / "samples/video", "--out", tmp_path)
    one, other = (np.load(path) for path in tmp_path.glob("*.npy"))
    assert one.shape == other.shape == (5, 768)
    assert np.linalg.norm(one[0] - one[1]) < np.linalg.norm(one[0] - other[0]) / 2
