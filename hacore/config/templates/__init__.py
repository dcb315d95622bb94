"""Turns a group's templates into the resources of its instances."""
