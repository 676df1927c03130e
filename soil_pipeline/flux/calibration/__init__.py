"""From the network's output and a site's own readings to flux and totals, with their intervals."""
