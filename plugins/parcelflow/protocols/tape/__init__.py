"""The drivers for tape systems."""
