"""A package, so that `review` here is not taken for the benchmark of that name."""
