"""`hactl doctor`: small checks, each of which finds one thing that would stop a failover, and says how to mend it."""
