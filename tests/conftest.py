import os

import numpy as np
import pytest


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def examples():
    """How many random cases a property test tries. Raise it for a longer search."""
    return int(os.environ.get("BAYESSEG_EXAMPLES", 120))
