"""The kernel's side of plans: asking for one, checking it whole, and adopting it."""
