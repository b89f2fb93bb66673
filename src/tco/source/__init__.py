"""What can be learnt from source code, and the fallback rewrite of it."""
