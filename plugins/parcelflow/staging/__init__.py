"""Staging on request: its tables, its plugins and its operations."""
