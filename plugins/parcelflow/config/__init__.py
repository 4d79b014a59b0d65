"""The two YAML files, as pydantic models."""
