"""Alarms, and the one verdict on each transformation and storage element."""
