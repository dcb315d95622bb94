"""From bare hosts to a cluster. `init` and `invite` write bundles; `join` turns a bundle into a running host."""
