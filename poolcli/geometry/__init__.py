"""Layouts, windows and dialects: settings plus a shape give one frozen plan. No NumPy here."""
