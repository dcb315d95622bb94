"""Operators' commands, which the manager carries out or refuses."""
