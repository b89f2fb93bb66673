"""The calls that bytecode and syntax trees hold, and the policy of which are eliminated."""
