"""Replicas and `beside`. Both become limits on where a workload may go, which is all that the search knows of them."""
