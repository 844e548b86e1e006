"""How language models represent emotion, and whether that resembles people and brains."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from affectscope.api import *  # noqa: F403


def __getattr__(name: str) -> Any:
    """The interface loads on first use, so that `affectscope --help` answers at once."""
    if not name.startswith("_") or name == "__all__":
        api = import_module("affectscope.api")
        if name == "__all__" or name in api.__all__:
            return getattr(api, name)
    raise AttributeError(f"module 'affectscope' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __getattr__("__all__")
