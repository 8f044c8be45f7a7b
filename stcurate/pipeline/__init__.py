"""The steps of a build, in the order of `run.py`."""
