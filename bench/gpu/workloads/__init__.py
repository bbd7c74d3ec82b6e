"""The programs that gpu-check runs."""
