"""The command `teletensor`."""

from collections.abc import Callable

import typer

from teletensor._cli import check, describe, execute, run, sessions, tensors, top
from teletensor._cli.remote import as_command, connection_options, with_options

_COMMANDS: dict[str, Callable[..., None]] = {
    "info": describe.info,
    "health": describe.health,
    "check": check.check,
    "ops": describe.ops,
    "ls": tensors.ls,
    "put": tensors.put,
    "get": tensors.get,
    "rm": tensors.rm,
    "cache": tensors.cache,
    "sessions": sessions.sessions,
    "top": top.top,
}


def _build() -> typer.Typer:
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, no_args_is_help=True)
    app.callback(help="Look at a Teletensor server, move named tensors, and compute on them.")(connection_options)
    for name, function in _COMMANDS.items():
        app.command(name)(as_command(function))
    # An input such as -1 is not an option.
    app.command("exec", context_settings={"ignore_unknown_options": True})(as_command(execute.execute))
    app.command("run", context_settings=run.SETTINGS)(
        with_options(run.run, lambda options, _, arguments: run.run(options, **arguments))
    )
    return app


def main() -> None:
    try:
        # On Windows Typer would expand *, ~ and %X% in every word, a tensor's name included.
        return _build()(prog_name="teletensor", windows_expand_args=False)  # type: ignore[no-any-return]
    except run.Ready as ready:
        start = ready.start
    start()
