"""What the user sees: lines on the terminal, saved reports, drawings and previews."""
