"""What is kept in the store, and under which key."""
