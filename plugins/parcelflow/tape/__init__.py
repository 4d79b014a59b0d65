"""Waiting for tape: polling tape systems, and asking for recalls and releasing them."""
