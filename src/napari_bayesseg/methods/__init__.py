"""The published methods, each in the terms of its paper."""
