"""From the store's state to orders, each with its reason. Pure."""
