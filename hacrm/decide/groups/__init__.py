"""Groups: how many instances each has, and from which template."""
