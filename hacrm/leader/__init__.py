"""Which manager is elected, and the loop that it runs."""
