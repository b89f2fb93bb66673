"""Analysis of a whole project's source, which runs none of it. Each stage imports only from those above it.

source/     reads a file into an outline of its scopes, bindings and calls
names/      says what a name is proved to stand for
flows/      says which functions any other call may reach
graph/      links the functions by their calls, and finds where the decorators are
cycles/     finds the cycles, says which use stack, and chooses what to decorate
findings    lists the calls that the commands show
"""
