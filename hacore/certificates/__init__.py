"""Makes and renews the certificates of a cluster. The daemons never import this, because `cryptography` is large."""
