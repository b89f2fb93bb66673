"""Analysis of a whole project's source, which runs none of it. Each step builds on those above it.

files, notebooks                  a file's text, and the position of each call in its function
scopes, expressions, statements   what is kept of a syntax tree, and the readers that make it
visibility, modules               the bindings that a name may mean, and the files that an import may
meanings, names                   what a name is proved to stand for
library                           what is known of the built-in types and the standard library
members, receivers                the attributes of classes, and the classes that an object may have
uses, arguments, name_patterns    what is done with a value, what a call passes, and what a string spells
value_flows, flows                the functions that any other call may reach
decorations, call_graph           where the decorators are, and the links between functions
elimination, recursion, cover     which links use stack, the cycles, and what to decorate
findings                          the calls that the commands list
"""
