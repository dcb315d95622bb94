"""What a host keeps on its own disks, for other programs on that host to read too."""
