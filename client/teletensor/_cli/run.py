"""`teletensor run`. The script runs in this process, so its output, its exit status and Ctrl-C are its own."""

import importlib.util
import os
import runpy
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from teletensor._core.session import connect
from teletensor_protocol.errors import InvalidArgument, quote

SETTINGS = {"allow_interspersed_args": False}
"""All that follows the script is the script's."""


class Ready(BaseException):
    """Carries the script out of the parser of the command line, which would rewrite its errors and its Ctrl-C."""

    def __init__(self, start: Callable[[], object]) -> None:
        self.start = start


def run(
    options: dict[str, Any],
    script: Annotated[str, typer.Argument(help="A Python file, or with -m the name of a module.")],
    args: Annotated[list[str] | None, typer.Argument(help="The script's own arguments.")] = None,
    module: Annotated[bool, typer.Option("-m", help="Run a module, as python -m does.")] = False,
) -> None:
    """Run a PyTorch script, in which "cuda" means the server's devices."""
    if importlib.util.find_spec("torch") is None:
        raise InvalidArgument("run needs PyTorch on this machine too; a build for the CPU will do")
    sys.path[0] = os.getcwd() if module else str(Path(script).resolve().parent)
    if not (importlib.util.find_spec(script.partition(".")[0]) if module else Path(script).exists()):
        raise InvalidArgument(f"there is no {'module' if module else 'file'} {quote(script)}")
    session = connect(**options)
    from teletensor._torch.cuda import stand_in_for_cuda  # Only now, since it imports PyTorch.

    stand_in_for_cuda(session)
    sys.argv = [script, *(args or ())]
    if module:
        raise Ready(partial(runpy.run_module, script, run_name="__main__", alter_sys=True))
    raise Ready(partial(runpy.run_path, script, run_name="__main__"))
