"""Versions of files that change.

An old version is a file of its own, under a name that `model.lfn.version_name` gives. So it is copied, scrubbed and
repaired by the code that does so for any file.
"""
