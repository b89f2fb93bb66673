"""What the names in a project are proved to stand for."""
