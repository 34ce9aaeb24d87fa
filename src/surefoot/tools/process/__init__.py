"""A process for each call: its environment, its caps, and its end."""
