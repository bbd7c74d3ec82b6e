"""What only a real GPU can show. Run it with `make gpu-check`."""
