"""Turnback: undo, audit and proof for whatever a coding agent does to your files.

The public Python interface is `turnback.Client` and `turnback.TurnbackError`. All else may change.
"""

from typing import TYPE_CHECKING

from turnback.protocol import VERSION as __version__  # noqa: N811
from turnback.protocol.errors import TurnbackError

__all__ = ["Client", "TurnbackError", "__version__"]

if TYPE_CHECKING:
    from turnback.client import Client
else:

    def __getattr__(name: str) -> type:
        """Imports `Client` on first use, so that the CLI can turn off the garbage collector beforehand."""
        if name != "Client":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from turnback.client import Client

        return Client
