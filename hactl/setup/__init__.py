"""Makes a cluster of bare hosts. `init` and `invite` write bundles, and `join` turns a bundle into a running host."""
