"""ARP and NDP probing, owner verification and the neighbour table, shared by the built-in actors."""
