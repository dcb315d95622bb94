"""Reads the cluster, submits requests and waits for their goals. Nothing here prints."""
