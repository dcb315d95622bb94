"""Places a large cluster that is so full that room must be made. Read `packing`, `room` and `sketch` in that order."""
