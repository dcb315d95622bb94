"""Whether this node is fit for each resource, known before anything is started here."""
