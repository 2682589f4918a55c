from tests import pages
from tests.servers import serving


def test_the_manual_runs_as_written(capsys):
    with serving() as server:
        for block in pages.blocks("docs/clients.md", "python"):
            exec(block.replace("http://127.0.0.1:8000", server.url), {})
            assert capsys.readouterr().out
        commands = pages.blocks("docs/clients.md")
        [printed] = pages.run(commands, pages.ROOT, env={"FOREACT_URL": server.url})
    assert "After 40 s: add_saltnpepper" in printed
    assert "126.0 s" in printed
