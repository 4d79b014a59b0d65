"""Values, state tables, errors and plugin contracts. Nothing here does I/O."""
