"""The checks that need a real GPU. Run them with `make gpu-check`."""
