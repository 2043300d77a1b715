"""Arithmetic over pixels: arrays in, arrays out."""
