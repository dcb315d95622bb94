"""What the node daemon keeps in `run_dir`, so that it can be restarted."""
