"""`tco run`: covering all the recursion of a whole program.

A `launch` says what to run, and `program` runs it, once `lifts` has given its threads large stacks. Its `workers` are
started in the same way. `patches` changes the few modules of the standard library that have to know.
"""
