"""Statistics, charts and HTML pages about stored data."""
