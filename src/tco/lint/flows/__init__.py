"""Which functions a call may reach, where names alone don't prove it."""
