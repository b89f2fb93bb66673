"""Reading a file or notebook into an outline of its scopes, bindings and calls."""
