"""The ``qreverb`` command. Commands import the library only when they run, so help is quick."""

import gc
import io
import sys
import warnings
from typing import Annotated

import typer

import qreverb
from qreverb.cli.fit import fit
from qreverb.cli.forecast import forecast
from qreverb.cli.predict import predict
from qreverb.cli.recall import recall
from qreverb.cli.reproduce import reproduce
from qreverb.cli.run import run
from qreverb.errors import QreverbError

_OBJECTS_BETWEEN_COLLECTIONS = 100_000

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (recall, reproduce, run, forecast, fit, predict):
    app.command()(command)


@app.callback(invoke_without_command=True)
def _top(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Quantum reservoir computing with light and oscillators."""
    if version or context.invoked_subcommand is None:
        print(qreverb.__version__ if version else context.get_help())
        raise typer.Exit


def main(arguments: list[str] | None = None) -> int:
    """Run a command and return its exit code. A mistake gets one line on standard error."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # What the terminal's encoding lacks is spelled out, as Python does on standard error.
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.formatwarning = lambda message, *_, **__: f"qreverb: warning: {message}\n"
    try:
        return app(arguments, prog_name="qreverb", standalone_mode=False) or 0
    except (QreverbError, OSError) as error:
        return _fail(str(error), 1)
    except typer.TyperException as error:
        return _fail(error.format_message(), 2)


def program() -> None:
    """Run the command line as a process of its own."""
    # Searching all that the libraries load for garbage would take half a second, and find none.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    code = main()
    gc.freeze()
    sys.exit(code)


def _fail(message: str, code: int) -> int:
    print("qreverb:", *message.split(), file=sys.stderr)
    return code
