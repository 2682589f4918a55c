import subprocess
import sys

from typer.testing import CliRunner

import foreact
from foreact.cli.main import app


def imported(code):
    check = f"import sys; {code}; print(*{{'pydantic', 'numpy', 'torch'}} & set(sys.modules))"
    return subprocess.check_output([sys.executable, "-c", check], text=True).split()


def test_the_command_line_starts_without_the_slow_imports():
    assert not imported("import foreact.cli.main")


def test_the_command_line_has_the_packages_version():
    assert CliRunner().invoke(app, ["--version"]).stdout == f"foreact {foreact.__version__}\n"


def test_only_training_imports_torch():
    names = "import foreact; [getattr(foreact, name) for name in dir(foreact) if name != 'train']"
    assert "torch" not in imported(names)
