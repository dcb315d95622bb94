"""Powers silent nodes off. `policy` says when, `executor` carries that out, and `agent` talks to the device."""
