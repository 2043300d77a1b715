"""One recipe over many files, for Python, the shell and the Batch widget."""
