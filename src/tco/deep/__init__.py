"""`@stacksafe`: any recursion, at any depth.

For the `decorator`, `targets` and `imports` find the functions, and `protect` starts each with a depth check: one of
the `templates`, assembled by `prologue` and put in by `splice`. That `check` reads the interpreter's own `counters`.

A call that fails it asks its `guard`, and `calls` then runs a copy of the function on one of the `loans`: more frames,
in place. Past the recursion limit, a function's `self_calls` go on an `explicit` stack, which `unrolled` runs. A
generator runs behind a `relay`, which skips the levels of mere `delegation`. Only when the C stack is short does a loan
move to one of the `segments`. `hidden` keeps the frames of all this from the program's sight.

Recursion `inside_c`, as in the `serialisers`, is given one of the `large_stacks`, on the same thread.
`tco run` gives one to a whole `program`, by way of its `launch`, and to its `workers`. Only `system` knows the system.
"""
