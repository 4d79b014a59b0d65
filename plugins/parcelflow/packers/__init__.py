"""The packers that ship with parcelflow."""
