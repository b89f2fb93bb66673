"""`@stacksafe` and `tco run`: any recursion, at any depth.

Each part imports only from those above it here. docs/internals.md has the terms.

    system, limits   what differs between operating systems, and the default bound on a recursion
    check            the depth check: the interpreter's counters, and the code that reads them at a function's start
    stack            room for a call that fails the check: a loan of frames, an explicit stack, or a segment of C stack
    generators       the relay that resumes a deep generator on its loan, and skips levels that only pass items on
    c_calls          recursion inside C, which is given a large stack
    install          the decorator, which finds functions and gives each the check, with a guard that uses those parts
    run              `tco run`, which covers a whole program
"""
