"""The simulated hosts, network and store: what stands behind the seams."""
