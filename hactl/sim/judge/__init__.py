"""Judges a run, without using any of the manager's code."""
