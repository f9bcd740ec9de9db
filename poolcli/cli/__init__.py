"""The commands, and what they show. Nothing else in the package prints."""
