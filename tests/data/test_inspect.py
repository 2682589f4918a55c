import json
import shutil

from typer.testing import CliRunner

from foreact.cli.main import app
from tests import synthetic
from tests.data.files import HEADER, numbers, write

TABLE = HEADER + "a,0,1.25,take\na,2,4,[red]cut\na,4,5,?\nb,0,3,take\n"


def inspect(*arguments):
    return CliRunner().invoke(app, ["inspect", *map(str, arguments)])


def test_json_counts_recordings_segments_and_seconds(tmp_path):
    found = json.loads(inspect(write(tmp_path, {"annotations.csv": TABLE}), "--json").stdout)
    assert (found["recordings"], found["segments"], found["unlabelled"]) == (2, 3, 1)
    assert found["actions"] == {"[red]cut": 2, "take": 4.25, "background": 0.75}


def test_names_are_shown_as_they_were_written(tmp_path):
    assert "[red]cut" in inspect(write(tmp_path, {"annotations.csv": TABLE})).stdout


def test_without_a_rate_the_features_are_still_checked(tmp_path):
    write(tmp_path, {"annotations.csv": TABLE, "features/a.npy": numbers(50)})
    assert "line 5: found no features for 'b'" in str(inspect(tmp_path).exception)
    write(tmp_path, {"features/b.npy": numbers(30)})
    assert "pass --fps to check them" in inspect(tmp_path).stderr
    assert json.loads(inspect(tmp_path, "--fps", 10, "--json").stdout)["feature_dim"] == 5


def test_a_benchmark_needs_no_split_chosen(tmp_path):
    synthetic.write_mstcn(synthetic.scripted(), tmp_path)
    for side in ("train", "test"):
        shutil.copy(*(tmp_path / f"splits/{side}.split{number}.bundle" for number in (1, 2)))
    found = json.loads(inspect(tmp_path, "--fps", 2, "--json").stdout)
    assert (found["recordings"], found["splits"]) == (20, ["1", "2"])


def test_a_bundle_is_described_and_its_damage_found(bundle, tmp_path):
    assert json.loads(inspect(bundle(), "--json").stdout)["family"] == "tos"
    assert "match their checksums" in inspect(bundle()).stdout
    copy = shutil.copytree(bundle(), tmp_path / "copy")
    (copy / "weights.safetensors").write_bytes(b"")
    assert "is damaged" in str(inspect(copy).exception)


def test_an_embedded_bundle_goes_by_its_name():
    assert json.loads(inspect("breakfast-tos", "--json").stdout)["name"] == "breakfast-tos"


def test_it_names_the_columns_that_it_kept_and_the_other_tracks(tmp_path):
    table = "video,start,end,action,tier\na,0,2,cut,task\na,0,1,part,gaze\n"
    write(tmp_path, {"annotations.csv": table, "features/a.csv": "time,x,note\n0,1,ok\n1,2,ok\n"})
    found = json.loads(inspect(tmp_path, "--track", "task", "--json").stdout)
    assert (found["columns"], found["parallel"]) == (["x"], {"part": 1})
