"""What the widgets share: controls, the worker thread, and result layers."""
