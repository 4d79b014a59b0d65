"""The feeders that ship with parcelflow."""
