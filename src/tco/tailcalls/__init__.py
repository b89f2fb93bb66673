"""`@tco`: the decorator, `strict` and `explain`, over two backends and one runtime.

Each part imports only from those above it here. docs/internals.md follows one chain through them.

    lifetimes        keeps what eliminated frames would have kept, and lets go of what is large
    runtime          what rewritten code calls: sites, the linker of private copies, and the loop that runs steps
    bytecode, ast    the two backends, which write a function's entry and its private copies
    the other files  choose a backend, decorate, and tell the user what became of each call
"""
