import re
import shutil
from dataclasses import replace
from html.parser import HTMLParser

import pytest

from foreact.core.manifest import Manifest
from tests import synthetic

HOSTILE = "<img src=x onerror=alert(1)>"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.html, self.tags, self.attributes, self._texts = html, set(), set(), []
        self.feed(html)
        self.text = " ".join(" ".join(self._texts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, text):
        self._texts.append(text)


@pytest.fixture
def report(foreact, tmp_path):
    def report(bundle, dataset, *options):
        data, path = synthetic.write_mstcn(dataset, tmp_path / "kitchen"), tmp_path / "r.html"
        ran = foreact("evaluate", bundle, data, "--fps", 2, "--json", "--report", path, *options)
        assert ran.status == 0, ran.err
        return Page(path.read_text()), ran

    return report


def test_the_report_is_whole_in_one_file_and_names_stay_text(report, trained, tmp_path):
    manifest, renamed = Manifest.read(trained), {"cut": HOSTILE}
    actions = tuple(renamed.get(action, action) for action in manifest.actions)
    bundle = shutil.copytree(trained, tmp_path / "bundle")
    Manifest.seal(bundle, **manifest.model_dump() | {"actions": actions})
    dataset = replace(synthetic.scripted(), actions=(*actions[:-1], "\x1b[2J<b>"))

    page, ran = report(bundle, dataset, "--protocol", "dense")
    assert "[2J<b>" in ran.err
    assert "\x1b" not in ran.err
    assert HOSTILE in page.text
    assert not page.tags & {"img", "script", "link"}
    assert not page.attributes & {"src", "href", "onerror"}
    assert re.search(
        r"Dataset \S*kitchen, 4 recordings Split 1 Protocol dense, from true", page.text
    )
    assert "Mean over classes" in page.text

    gains = re.findall(r"(Best|Median|Worst) gain: \S+ ([-+]\d+) points", page.text)
    assert [rank for rank, _ in gains] == ["Best", "Median", "Worst"]
    assert int(gains[0][1]) >= int(gains[1][1]) >= int(gains[2][1])
    keys = set(re.findall(r'<i style="background: (.*?)"></i>(.*?)</span>', page.html))
    assert len(keys) == len(dict(keys)) == len({action for _, action in keys})


def test_a_report_from_recognised_labels_says_so(report, bundle, tmp_path):
    dataset = synthetic.scripted(2, tests=1)
    folder, [recording] = tmp_path / "recognised", dataset.test
    for share in ("obs0.2", "obs0.3"):
        (folder / share).mkdir(parents=True)
        names = [dataset.actions[label] for label in recording.labels]
        (folder / share / f"{recording.name}.txt").write_text("\n".join(names))
    page, _ = report(bundle(preset="paper"), dataset, "--protocol", "dense", "--recognised", folder)
    assert "Protocol dense, from recognised labels" in page.text
    assert "Attention" in page.text
    assert "Worst" not in page.text


def test_alerts_are_drawn_by_threshold_beside_the_timer(report, trained):
    page, ran = report(trained, synthetic.scripted(), "--protocol", "alerts", "--lead", 4)
    model = ran.json["all"]["model"]
    assert f"warned of {100 * model['recall']:.0f} % of {model['onsets']} onsets" in page.text
    for each in (model, ran.json["all"]["timer"]):
        assert f"{100 * each['recall']:.1f} % warned of, {each['false_an_hour']:.1f}" in page.text
    assert "by threshold" in page.text
    assert "Attention" not in page.text


def test_times_are_drawn_beside_the_usual_ones(report, trained):
    page, ran = report(trained, synthetic.scripted(), "--protocol", "timing")
    end = ran.json["end"]
    assert f"action's end model {end['model']:.1f} s usual {end['baseline']:.1f} s" in page.text
    assert f"{100 * end['coverage']:.0f} % of the time for the action's end" in page.text
