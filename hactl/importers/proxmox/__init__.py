"""`hactl import proxmox`: from the HA files of Proxmox VE to a cluster.toml."""
