"""Keeping long chains of generators and coroutines deep and quick."""
