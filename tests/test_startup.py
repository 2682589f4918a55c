import subprocess
import sys


def test_the_command_line_starts_without_the_slow_imports():
    slow = "{'pydantic', 'numpy', 'torch'} & set(sys.modules)"
    check = f"import sys, foreact.cli.main; print(*{slow})"
    assert not subprocess.check_output([sys.executable, "-c", check], text=True).strip()
