"""Analysis of a whole project's source, which runs none of it. Each step builds on those above it.

files, notebooks                  a file's text, and the position of each call in its function
scopes, expressions, statements   what is kept of a syntax tree, and the readers that make it
modules, names                    what a name is proved to stand for
members, receivers                the attributes of classes, and the classes that an object may have
flows, uses, arguments            the functions that any other call may reach
decorations, call_graph           where the decorators are, and the links between functions
elimination, recursion, cover     which links use stack, the cycles, and what to decorate
findings                          the calls that the commands list
"""
