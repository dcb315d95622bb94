"""Which nodes are alive. Every manager follows that, elected or not."""
