"""Decides where resources go, and in which order they move. It does no I/O. docs/solver.md explains how."""
