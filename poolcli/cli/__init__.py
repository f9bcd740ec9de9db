"""The commands, their reports and previews. Nothing else in the package prints."""
