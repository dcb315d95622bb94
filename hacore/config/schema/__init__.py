"""Every key of the config files, described once for both validation and the JSON Schema."""
