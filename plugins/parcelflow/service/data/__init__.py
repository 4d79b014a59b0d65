"""Finding and fetching files."""
