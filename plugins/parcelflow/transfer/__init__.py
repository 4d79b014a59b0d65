"""Moving bytes for the built-in backend: its queue, its worker, copying and removal."""
