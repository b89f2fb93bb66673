"""What every part shares: verdicts, callees, binding, cycles, marks on code objects, and frames."""
