"""Measurements against the speed and memory targets. Run them with `make bench`."""
