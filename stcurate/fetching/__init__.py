"""Getting the sources onto disk, and saying which of them are there."""
