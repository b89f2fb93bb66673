"""The call graph of a project, and where its decorators are."""
