"""The steps of a build, in the order in which `build.py` calls them."""
