"""Finding the functions of a target, and starting each with the depth check."""
