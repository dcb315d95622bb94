"""Connections, sign-in and replies. Nothing here knows what a cluster is."""
