"""What the user sees: the answers, reports and drawings on the terminal."""
