import csv
import re

from tests import pages
from tests.servers import free_port

CAMERA_MACHINE = """
mkdir absent
for module in torch transformers onnx huggingface_hub PIL; do
    echo "raise ModuleNotFoundError(name='$module')" > absent/$module.py
done
export PYTHONPATH=$PWD/absent FOREACT_CACHE=$PWD/empty
unset FOREACT_BACKBONE
"""


def test_the_tutorial_ends_in_a_timely_alert_and_streams_without_torch(tmp_path, backbone):
    port = free_port()
    env = {
        "FOREACT_BACKBONE": backbone,
        "FOREACT_PORT": str(port),
        "FOREACT_URL": f"http://127.0.0.1:{port}",
    }
    commands = [
        CAMERA_MACHINE + block if block.startswith("foreact serve") else block
        for block in pages.blocks("docs/tutorial.md")
    ]
    printed = "".join(pages.run(commands, tmp_path, env=env))
    assert 'beats "repeat"' in printed
    assert re.findall(r"ALERT paint (\w+)", printed) == ["raised", "began"]
    [raised] = re.findall(r"^(\d+) s: bring the paint$", printed, re.MULTILINE)
    rows = csv.DictReader((tmp_path / "new/annotations.csv").read_text().splitlines())
    [began] = [float(row["start"]) for row in rows if row["action"] == "paint"]
    assert 2 <= began - int(raised) <= 9
