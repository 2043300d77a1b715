"""Reading microscope files, and writing labels, tables and pictures."""
