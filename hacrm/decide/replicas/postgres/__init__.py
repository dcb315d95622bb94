"""What is special about PostgreSQL's role: the standbys that commits wait for, and the election that rests on them."""
