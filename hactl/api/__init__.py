"""`hacrm-api`: the optional service through which a cluster is operated without root."""
