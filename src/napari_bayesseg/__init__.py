"""Segment microscope images with no training and no tuning.

The public names are listed in ``__init__.pyi`` and load on first use, so importing the package
brings in neither numba nor Qt.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
