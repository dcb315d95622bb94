"""What a node does for a replica that may become the primary, and for that role."""
