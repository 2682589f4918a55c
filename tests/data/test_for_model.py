from dataclasses import replace

import pytest

from foreact.core.errors import DataError
from foreact.core.info import Backbone
from foreact.core.readers import read_dataset
from foreact.core.readers.for_model import fit_to_model
from foreact.training.choices import make_signature
from foreact.training.config import make_config
from foreact.training.retrain.merging import merge
from tests import synthetic
from tests.data.files import HEADER, write
from tests.evaluation.known import echo


def read(path, fps):
    return read_dataset(path, fps=fps, split="all")


def read_for(model, path, fps=None):
    return fit_to_model(read_dataset(path, fps=fps, split="all", model=model), model)


def model_of(dataset):
    """The manifest that training on `dataset` would leave."""
    signature = make_signature(dataset, make_config())
    return echo("a", trained_on=dataset.train).manifest.model_copy(update=dict(signature))


def sensors(folder, header="x,y", row="1,2"):
    name = folder.name
    files = {"annotations.csv": f"{HEADER}{name},0,2,a\n{name},2,5,b\n"}
    return write(folder, files | {f"features/{name}.csv": f"{header}\n" + f"{row}\n" * 10})


def test_files_that_state_no_rate_are_read_at_the_models(tmp_path):
    folder = synthetic.write_mstcn(synthetic.scripted(3), tmp_path)
    model = model_of(read(folder, 7))
    dataset = read_for(model, folder)
    assert {each.fps for each in dataset.train} == {7}
    assert "is read at 7 frames a second" in dataset.notes[0]
    assert read_for(model, folder, 3).train[0].fps == 3


def test_a_table_of_times_lends_no_rate_to_other_files(tmp_path):
    table = write(tmp_path / "table", {"annotations.csv": HEADER + "a,0,2,x\n"})
    frames = synthetic.write_mstcn(synthetic.scripted(3), tmp_path / "frames")
    with pytest.raises(DataError, match="pass --fps"):
        read_for(model_of(read(table, None)), frames)


@pytest.mark.parametrize(("then", "now"), [(10, None), (None, 15), (10, 15)])
def test_a_model_knows_its_own_table_of_times_at_any_resolution(tmp_path, then, now):
    table = write(tmp_path, {"annotations.csv": HEADER + "a,0,2,x\na,2,5,y\n"})
    model = model_of(read(table, then))
    dataset = read_for(model, table, now)
    assert (dataset.train[0].fingerprint,) == model.training.trained_on


def test_columns_come_in_the_order_that_the_model_learned(tmp_path):
    old, new = sensors(tmp_path / "old"), sensors(tmp_path / "new", "y,x", "2,1")
    model = model_of(read(old, 2))
    dataset = read_for(model, new)
    assert dataset.test[0].frames().tolist() == [[1, 2]] * 10
    assert dataset.test[0] is dataset.train[0]
    with pytest.raises(DataError, match=r"expected the columns \('x', 'y'\)"):
        read_for(model, sensors(tmp_path / "other", "x,z"))

    merged, entries = merge([read(old, 2), read(new, 2)])
    assert merged.columns == ("x", "y")
    assert [each.frames()[0].tolist() for each in entries] == [[1, 2]] * 2


def test_features_from_another_backbone_are_refused(tmp_path):
    def made_by(name):
        backbone = Backbone(name=name, fps=2, fingerprint=name)
        return replace(read(sensors(tmp_path), 2), backbone=backbone)

    with pytest.raises(DataError, match=r"expected features from one .* got those of other"):
        fit_to_model(made_by("other"), model_of(made_by("one")))
