"""Readers of label files, shared by the public sources and by users' own data."""
