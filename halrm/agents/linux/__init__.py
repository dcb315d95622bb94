"""The parts of Linux and systemd that the agents are built from."""
