"""Finding the same pixels again: re-encoded, rescaled or cut with another margin."""
