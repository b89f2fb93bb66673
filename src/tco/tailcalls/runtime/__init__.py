"""What rewritten code calls while it runs, on either backend."""
