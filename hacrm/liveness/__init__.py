"""Tracks which nodes are alive. Every manager does this, elected or not."""
