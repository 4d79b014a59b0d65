"""Values, tables of legal moves, reason codes and errors. Nothing here does I/O."""
