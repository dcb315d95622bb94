"""Stand-ins for the tools of Pacemaker that OCF agents call, and the service in `halrm` that answers them."""
