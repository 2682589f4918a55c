import re

from tests import pages
from tests.servers import free_port


def test_the_tutorial_runs_as_written_and_its_model_beats_repeat(tmp_path, backbone):
    port = free_port()
    env = {
        "FOREACT_BACKBONE": backbone,
        "FOREACT_PORT": str(port),
        "FOREACT_URL": f"http://127.0.0.1:{port}",
    }
    printed = pages.run(pages.blocks("docs/tutorial.md"), tmp_path, env=env)
    scores = re.findall(r"^(model|repeat): (\d+) of (\d+) right$", printed[-1], re.MULTILINE)
    right = {name: int(count) / int(total) for name, count, total in scores}
    assert right["model"] > max(0.6, right["repeat"] + 0.3)
