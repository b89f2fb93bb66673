"""The bytecode backend: decode, find tail calls, rewrite, encode, verify, in that order."""
