"""The AST backend, for functions whose bytecode can't be rewritten."""
