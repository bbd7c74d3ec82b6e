"""ebbtide, from inside a Python program."""

from ebbtide._enable import EnableError, enable

__all__ = ["EnableError", "enable"]
