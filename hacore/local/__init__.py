"""What a host keeps on its own disks and shares between its programs.

That is its view of its lock, the files of its journal, its membership, the last known state of the cluster, and the
stamps that mark what the cluster owns.
"""
