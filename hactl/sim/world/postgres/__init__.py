"""Simulated PostgreSQL: each host's server, and the replication between them."""
