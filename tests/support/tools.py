"""Other people's programs, which some tests run."""

import os
import shutil
import socket

import pytest


def tool(name):
    """Its path. Without it a test is skipped, but in CI it fails."""
    path = shutil.which(name)
    if path is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{name} is not on PATH")
    return path


def free_port():
    """For a program that cannot be told to take any port and say which."""
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        return placeholder.getsockname()[1]
