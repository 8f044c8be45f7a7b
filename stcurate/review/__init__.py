"""Ways to look at a finished dataset."""
