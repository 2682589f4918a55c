"""The README's commands, run as they stand."""

import json
import re

import numpy as np
import pytest

from foreact.clients import Client
from foreact.core.readers import read_dataset
from foreact.runtime import EMBEDDED
from tests import pages
from tests.servers import free_port, serving


def block(starting):
    [found] = [each for each in pages.blocks("README.md") if each.startswith(starting)]
    return found


def test_the_request_gets_the_answer_that_is_shown(tmp_path, capsys):
    with serving() as server:
        [printed] = pages.run([block("curl").replace("8000", str(server.port))], tmp_path)
        [program] = pages.blocks("README.md", "python")
        exec(program.replace("8000", str(server.port)), {})
    [shown] = pages.blocks("README.md", "json")
    rounded = json.loads(printed, parse_float=lambda number: round(float(number), 1))
    assert rounded == json.loads(shown)
    assert re.findall(r"milk (\w+)", capsys.readouterr().out) == ["raised", "began"]


def test_real_features_train_export_serve_and_stream(real_data, tmp_path):
    (tmp_path / "data").symlink_to(real_data)
    commands = block("foreact train").replace("--model tos", "--model tos --max-steps 30")
    [printed] = pages.run([commands.replace("8001", str(free_port()))], tmp_path)
    frames = np.load(real_data / "50salads-features" / "cnn-split1" / "rgb-03-1.npy").shape[1]
    assert len(re.findall(r"(?m)^ *[\d.]+ s  \w+  ->  ", printed)) == frames // 3


@pytest.mark.parametrize("model", EMBEDDED)
def test_through_the_server_the_embedded_models_beat_repeat_by_eight_points(real_data, model):
    dataset = read_dataset(real_data / "breakfast", fps=15, split=1)
    names, hits = np.array(dataset.actions), {30: [], 60: []}
    question = {"horizon": list(hits), "output": "at", "top_k": 1, "exclude": ["<end>"]}
    with serving() as server, Client(server.url) as client:
        for recording in dataset.test:
            labels = names[recording.labels[14::15]].tolist()
            with client.stream(model=model, fps=1, **question) as stream:
                for now, label in enumerate(labels[:-30]):
                    for moment in stream.send(labels=[label]).at:
                        for truth in labels[now + int(moment.horizon) :][:1]:
                            hits[moment.horizon].append(
                                (moment.actions[0].action == truth, label == truth)
                            )
    (top30, repeat30), (top60, repeat60) = (100 * np.mean(each, 0) for each in hits.values())
    print(f"{model}: {top30:.1f} at 30 s, {top60:.1f} at 60 s")
    assert (round(repeat30, 1), round(repeat60, 1)) == (47.3, 39.9)
    assert top30 >= repeat30 + 8 and top60 >= repeat60 + 8
