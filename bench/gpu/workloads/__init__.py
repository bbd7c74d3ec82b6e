"""Programs that the probes run."""
