"""`tco run`: covering all the recursion of a whole program."""
