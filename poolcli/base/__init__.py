"""What every folder uses: errors, notation, dtypes and JSON. No NumPy here."""
