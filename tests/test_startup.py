import subprocess
import sys

import foreact


def imported(code):
    check = f"import sys; {code}; print(*{{'pydantic', 'numpy', 'torch'}} & set(sys.modules))"
    return subprocess.check_output([sys.executable, "-c", check], text=True).split()


def test_the_command_line_starts_without_the_slow_imports():
    version = "import foreact.cli.main as cli; cli.app(['--version'], standalone_mode=False)"
    assert imported(version) == ["foreact", foreact.__version__]


def test_only_training_imports_torch():
    names = "import foreact; [getattr(foreact, name) for name in dir(foreact) if name != 'train']"
    assert "torch" not in imported(names)
