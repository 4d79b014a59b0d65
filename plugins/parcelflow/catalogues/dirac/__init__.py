"""DIRAC's File Catalog, and the HTTPS client that the `dirac` backend shares with it."""
