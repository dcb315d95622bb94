"""Sets up two hosts with no witness, and prepares them for a third."""
