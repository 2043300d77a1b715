"""From a mask to separate objects, and from objects to a table."""
