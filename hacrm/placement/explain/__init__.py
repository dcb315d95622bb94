"""Puts a placement's reasons into words."""
