"""The ``bayesseg`` command: arguments become settings, and errors become exit codes."""
