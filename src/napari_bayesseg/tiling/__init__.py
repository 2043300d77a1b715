"""Frames in pieces: samples to fit on, and overlapping tiles to label, on threads or dask."""
