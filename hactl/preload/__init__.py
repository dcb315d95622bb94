"""`hactl-preload` keeps hactl's code loaded, and forks for each command. Loading takes longer than a move does."""
