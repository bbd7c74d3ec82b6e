"""ebbtide, from inside a Python program."""
