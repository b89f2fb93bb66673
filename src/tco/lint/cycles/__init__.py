"""The cycles of the call graph: which use stack, and what would make them safe."""
