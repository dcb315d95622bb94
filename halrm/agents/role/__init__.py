"""A primary role that is changed and told by the commands in the config."""
