"""Powers silent nodes off. `policy` says when, `executor` does it, `switch` works levels, and `agent` one device."""
