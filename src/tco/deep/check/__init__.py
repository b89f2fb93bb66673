"""The depth check's view of the interpreter: its recursion counters, and frames that a program can't see."""
