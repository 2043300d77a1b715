"""The methods, which share the protocol of `base.Method`."""

from .auto import Auto
from .base import Method
from .descent import Descent
from .hmrf import Hmrf
from .mdl import Mdl

METHODS: dict[str, Method] = {"auto": Auto(), "descent": Descent(), "mdl": Mdl(), "hmrf": Hmrf()}
