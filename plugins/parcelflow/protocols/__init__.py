"""One file on one storage element: look, list, read, write, delete."""
