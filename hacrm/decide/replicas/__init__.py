"""Replicated resources: when a replica stops, which one takes the primary role, and what their agents are told."""
