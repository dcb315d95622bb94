"""Fence devices: when one is used, and how."""
