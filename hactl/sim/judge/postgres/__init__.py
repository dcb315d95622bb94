"""Judges PostgreSQL by the writes that its client was told are safe."""
