"""One module per source, each yielding every annotation as published."""
