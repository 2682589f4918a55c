from foreact.clients import Client
from foreact.export import export
from foreact.model.families import FAMILIES
from foreact.runtime import load
from foreact.training.config import make_config
from foreact.training.evaluation import Trial, score_online
from foreact.training.train import train
from tests import pages, synthetic
from tests.servers import serving


def test_the_family_on_the_architecture_page_trains_exports_and_serves(tmp_path, monkeypatch):
    monkeypatch.setitem(FAMILIES, "recent", None)
    [source] = pages.blocks("docs/architecture.md", "python")
    exec(source, {"__name__": __name__})

    dataset = synthetic.scripted(features=True)
    train(dataset, make_config(model="recent", max_steps=300), tmp_path / "run")
    export(tmp_path / "run", tmp_path / "bundle")
    trial = Trial(load(tmp_path / "bundle"), dataset.test, dataset.actions)
    scores = score_online(trial, horizons=[10])
    assert scores.top1 > scores.repeat + 0.3

    with serving(tmp_path / "bundle") as server, Client(server.url) as client:
        assert client.info().family == "recent"
        with client.stream(fps=2, horizon=4, output="at") as stream:
            prediction = stream.send(dataset.test[0].features()[:16])
    assert prediction.at[0].actions[0].action == "cut"
