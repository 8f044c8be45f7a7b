"""Finding and reading words in photos, with PP-OCRv6."""
