"""`build`, `stats` and `demo`."""

import typer

commands = typer.Typer()
