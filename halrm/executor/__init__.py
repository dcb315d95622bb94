"""Carrying out orders, and reporting on them."""
