"""Drawn miniature datasets, for the demo and the tests."""
