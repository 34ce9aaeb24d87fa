"""What the clients of models and of tools have in common."""
