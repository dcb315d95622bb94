"""Finds the best node for each unit."""
