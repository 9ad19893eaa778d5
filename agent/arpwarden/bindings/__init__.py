"""IP-to-MAC bindings, and the correlation of claims against them."""
