import pandas as pd
import polars as pl
import pytest
from jupyter_client.manager import run_kernel

import foreact
from tests import pages, synthetic

HOSTILE = "<img src=x onerror=alert(1)>"


def test_the_manual_goes_from_a_data_frame_to_a_scored_model(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    blocks, names = pages.blocks("docs/python.md", "python"), {}
    assert len(blocks[0].splitlines()) < 15
    for block in blocks:
        exec(block, names)
    assert names["scores"].top1 > names["scores"].repeat + 0.3
    assert [span.action for span in names["prediction"].timeline][:2] == ["cut", "mix"]
    assert "validation recording" in capsys.readouterr().out
    assert [path.name for path in tmp_path.iterdir()] == ["bundle"]


def test_every_kind_of_table_gives_the_same_dataset():
    rows = [
        {"video": video, "start": start, "end": start + 2.5, "action": action, "subject": subject}
        for video in (1, 2, 3)
        for start, action, subject in ((0, "take", f"p{video}"), (2.5, "cut", None))
    ]
    frame = pd.DataFrame(rows)
    tables = rows, iter(rows), frame, frame.convert_dtypes(), frame.set_index("video")
    for table in (
        *tables,
        pl.DataFrame(rows, strict=False, schema_overrides={"start": pl.Float64}),
    ):
        data = foreact.dataset(table, fps=2, split="all")
        assert [(each.name, each.subject) for each in data.train] == [(n, f"p{n}") for n in "123"]
        assert [data.actions[label] for label in data.train[0].labels] == ["take"] * 5 + ["cut"] * 5


def test_a_mistake_is_named_before_any_work(tmp_path, trained):
    data = synthetic.scripted(2)
    (tmp_path / "notes.txt").touch()
    for cause, mistake in {
        "a data frame or a list of dicts": lambda: foreact.dataset("annotations.csv"),
        "foreact.read_dataset": lambda: foreact.train("kitchen", tmp_path / "new"),
        "max_step": lambda: foreact.train(data, tmp_path / "new", max_step=3),
        "holds other files": lambda: foreact.train(data, tmp_path),
        "leads": lambda: foreact.evaluate(trained, data, "alerts", leads=4),
    }.items():
        with pytest.raises(foreact.ForeactError, match=cause):
            mistake()
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_the_command_prints_what_python_returns(tmp_path, trained):
    folder = synthetic.write_mstcn(synthetic.scripted(), tmp_path)
    scores = foreact.evaluate(str(trained), foreact.read_dataset(str(folder), fps=2), horizon=5)
    [printed] = pages.run([f"foreact evaluate {trained} . --fps 2 --horizon 5"], folder)
    assert printed.strip() == str(scores).strip()


def test_a_notebook_shows_a_bar_tables_and_a_timeline(tmp_path):
    cell = f"""
import foreact
from tests.evaluation.known import hurried
model = hurried(["take", {HOSTILE!r}])
rows = [dict(video="one", start=9 * n, end=9 * n + 9, action=model.info.actions[n]) for n in (0, 1)]
display(foreact.evaluate(model, foreact.dataset(rows, split="all"), "alerts", lead=2))
model.anticipate(labels=[{HOSTILE!r}], fps=1, horizon=9, output=["timeline", "when", "next"])
"""
    shown = []
    with run_kernel(cwd=pages.ROOT) as kernel:
        reply = kernel.execute_interactive(cell, output_hook=shown.append, timeout=120)
    assert reply["content"]["status"] == "ok", reply["content"].get("evalue")
    *bars, scores, prediction = (
        each["content"]["data"]["text/html"] for each in shown if "data" in each["content"]
    )
    assert any("<progress" in bar for bar in bars)
    assert bars[-1] == ""
    assert "by threshold</caption>" in scores
    assert "0 to 9 s" in prediction
    assert all("&lt;img" in html and "<img" not in html for html in (scores, prediction))
