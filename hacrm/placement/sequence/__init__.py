"""Orders the moves that lead to a placement."""
