"""Settings and a shape give one frozen plan. No NumPy here."""
