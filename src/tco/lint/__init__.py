"""Analysis of a whole project's source, which runs none of it."""
