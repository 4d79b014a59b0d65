"""The cycle (feed, pack, dispatch, transfer, poll, close), the operator's moves, and the reports.

Each step works in batches, stops when its timer runs out, and is safe to repeat, to kill, and to
overlap with itself or any other step.
"""
