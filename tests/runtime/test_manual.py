"""The pages on questions and alerts, run as they are written."""

import json
import re

from tests import pages
from tests.servers import serving

MEAL = (("SIL", 2), ("take_bowl", 5), ("pour_cereals", 16), ("pour_milk", 10), ("SIL", 3))


def write_breakfast(folder):
    """One meal in the layout of the real dataset, as both sides of split 1."""
    for part in ("groundTruth", "splits"):
        (folder / part).mkdir(parents=True)
    names = dict.fromkeys([*(action for action, _ in MEAL), "pour_water"])
    (folder / "mapping.txt").write_text("".join(f"{n} {name}\n" for n, name in enumerate(names)))
    for extra, side in enumerate(("train", "test")):
        frames = "".join(f"{action}\n" * (15 * seconds + extra) for action, seconds in MEAL)
        (folder / "groundTruth" / f"{side}.txt").write_text(frames)
        (folder / "splits" / f"{side}.split1.bundle").write_text(f"{side}.txt\n")


def test_the_alerts_page_leads_from_a_table_to_a_control_loop(tmp_path, capsys):
    write_breakfast(tmp_path / "breakfast")
    [table] = pages.run(pages.blocks("docs/alerts.md"), tmp_path)
    [loop] = pages.blocks("docs/alerts.md", "python")
    assert len(loop.splitlines()) < 15
    with serving() as server:
        for opening in ('foreact.load("breakfast-tos")', f'foreact.Client("{server.url}")'):
            exec(loop.replace('foreact.load("breakfast-tos")', opening), names := {})
            told = re.findall(r"(\d+) s: (.*)", capsys.readouterr().out)
            assert [order for _, order in told] == ["bring the cloth", "hand it over"]
            assert 2 < int(told[0][0]) < 23 and int(told[1][0]) == 24
    [watch] = map(json.loads, pages.blocks("docs/alerts.md", "json"))
    assert watch.items() < names["watch"].items()
    assert re.search(rf"by threshold.*^{names['watch']['threshold']} ", table, re.S | re.M)


def test_the_api_page_asks_when_and_next(capsys):
    [program] = pages.blocks("docs/api.md", "python")
    exec(program, {})
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines] == ["pour_milk", "<end>", "spoon", "then"]
    assert lines[-1].startswith("then pour_milk")
