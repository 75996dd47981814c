"""Installs as users make them, each in a new environment without PyTorch. `make test-install` runs these."""

import os
import subprocess
import sys
import tomllib

import pytest

from tests.support.pages import ROOT, blocks

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


def run(*command, cwd, **more):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "PYTEST_", "TELETENSOR_"))}
    done = subprocess.run(command, cwd=cwd, env=inherited | more, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


def install_and_use(folder, *requirements):
    """Returns the new environment's Python."""
    programs = folder / "venv/bin"
    python = programs / "python"
    run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=folder)
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", *requirements, cwd=folder)

    probe = "import importlib.util as u, teletensor; print(teletensor.__file__, u.find_spec('torch'))"
    location, torch = run(python, "-c", probe, cwd=folder).rsplit(maxsplit=1)
    assert location.startswith(str(folder)) and torch == "None"

    example = blocks(ROOT / "README.md", "python", first_only=True)
    assert run(python, "-c", example, cwd=folder) == "0.1\n"
    assert "health" in run(programs / "teletensor", "--help", cwd=folder)
    assert "--listen" in run(programs / "teletensor-server", "--help", cwd=folder)
    return python


def test_a_git_url_with_the_newest_dependencies(tmp_path):
    """It installs the last commit, without changes that are only in the working tree."""
    install_and_use(tmp_path, f"git+{ROOT.as_uri()}")


def test_half_precision_with_the_newest_ml_dtypes(tmp_path):
    """The other tests may run with an older one. This one needs PyTorch, so it uses their environment for the rest."""
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", tmp_path, "ml_dtypes", cwd=tmp_path)
    suites = ["tests/ops/test_cases.py", "tests/ops/test_elementwise.py", "tests/test_files.py"]
    command = [sys.executable, "-m", "pytest", "-qx", "-p", "no:cacheprovider", "-k", "bfloat16 or half", *suites]
    run(*command, cwd=ROOT, TEST_DEVICES="cpu", PYTHONPATH=str(tmp_path))


def test_a_wheel_with_the_oldest_dependencies(tmp_path):
    # The wheel is built from the source archive, so both are checked.
    run(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT, cwd=tmp_path)
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    assert all(">=" in requirement for requirement in declared)
    oldest = [requirement.replace(">=", "==") for requirement in declared]
    tools = ["pytest", "pytest-timeout", "hypothesis"]
    python = install_and_use(tmp_path, *tmp_path.glob("*.whl"), *oldest, *tools)

    # These lean hardest on gRPC, protobuf, safetensors, Typer and Rich.
    suites = ["tests/wire/test_calls.py", "tests/test_files.py", "tests/test_command.py"]
    run(python, "-m", "pytest", "-qx", "-p", "no:cacheprovider", *suites, cwd=ROOT, TEST_DEVICES="cpu")
