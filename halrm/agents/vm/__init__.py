"""`vm` resources: a libvirt guest."""
