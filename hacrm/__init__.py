"""The manager: decides what runs where."""
