"""`ip` resources: a floating address."""
