"""Thin Typer commands. They import the Python API only when run, so that --help is instant."""
