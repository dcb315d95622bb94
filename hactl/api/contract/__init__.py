"""What the service and its clients agree on. Every field's name is public."""
