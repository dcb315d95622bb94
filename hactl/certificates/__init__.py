"""`hactl cert`: renews this host's certificates, and replaces all keys of a cluster."""
