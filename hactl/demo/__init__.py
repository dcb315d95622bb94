"""`hactl demo`: three nodes on this machine, with the real daemons, without root or etcd."""
