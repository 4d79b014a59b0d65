"""Bundles: many small files in one archive on storage. To all other code, a member is a copy with a special name."""
