"""The application, with every command on it. Importing a module adds its commands."""

from parcelflow.cli import check, data, moves, provenance, reading, running, setup, sites, staging
from parcelflow.cli.common import app

__all__ = ["app", "check", "data", "moves", "provenance", "reading", "running", "setup", "sites", "staging"]
