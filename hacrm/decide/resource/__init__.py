"""The life cycle of one resource. Begin with `phase.py`."""
