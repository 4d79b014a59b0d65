"""The drivers for tape systems that ship with parcelflow."""
