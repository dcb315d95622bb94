"""Two hosts with no witness: each keeps its own etcd member in step with the other's, and fences a silent one."""
