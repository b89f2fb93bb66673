"""Recursion inside C, where there is no function to put a depth check in.

`inside_c` covers a callable, and `serialisers` a library. Either way each call is made once, on the caller's own
thread, and on one of the `large_stacks`. The thread's `room` tells the interpreter of that stack, through its counters
and its `stack_limits`.
"""
