"""The column types that migration 0001 imports from here."""

from parcelflow.database.types import TABLE_OPTIONS, JsonText, Prose, Utc, binary16, blob, exact, one_of, serial

__all__ = ["TABLE_OPTIONS", "JsonText", "Prose", "Utc", "binary16", "blob", "exact", "one_of", "serial"]
