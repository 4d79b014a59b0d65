"""Running the cycle, or working out what it would do."""
