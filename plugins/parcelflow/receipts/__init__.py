"""The record that outlives a transformation's rows: what it was asked to do, what it did, and at what cost."""
