"""The napari widgets: they read controls, call the public API on a worker and update layers."""
