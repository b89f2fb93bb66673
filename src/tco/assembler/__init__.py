"""Code objects to instructions and back, with their flow and a verifier. It knows nothing of tail calls."""
