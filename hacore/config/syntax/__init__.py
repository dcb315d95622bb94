"""From text to values: TOML within limits, line numbers, and the shapes that a value may have."""
