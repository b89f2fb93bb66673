"""Recursion inside C, where there is no function to put a depth check in."""
