"""`hactl backup` and `hactl restore`."""
