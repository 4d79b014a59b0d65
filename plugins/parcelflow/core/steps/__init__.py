"""The steps of the cycle. Each works in batches, stops when its time is up, and is safe to repeat, kill or overlap."""
