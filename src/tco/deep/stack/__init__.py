"""Finding room for a call that is too deep: more frames, an explicit stack, or more of the C stack."""
