"""The `stcurate` command."""

import atexit
import gc
import io
import sys

import typer

from stcurate import __version__, progress
from stcurate.cli import building, evaluating, exporting, predicting, review, sources, training
from stcurate.cli.help import PlainHelp
from stcurate.errors import StcurateError

app = typer.Typer(
    help="Clean, leak-free LMDBs for training scene-text recognisers. Start with: stcurate demo",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for module in (building, sources, review, exporting, training, predicting, evaluating):
    for command in module.commands.registered_commands:
        command.cls = PlainHelp
    app.add_typer(module.commands)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"stcurate {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(False, "--version", callback=_print_version, help="Print the version."),
) -> None:
    pass


def run() -> None:
    """The entry point. Collecting garbage while libraries load and as Python exits would cost 0.15 s."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    main()


def main(args: list[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # labels are in any script, whatever the locale
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with progress.shown():
            app(args, prog_name="stcurate")
    except (StcurateError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
