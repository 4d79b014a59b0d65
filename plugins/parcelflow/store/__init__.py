"""The name under which the first migration, which may never be edited, imports the column types."""
