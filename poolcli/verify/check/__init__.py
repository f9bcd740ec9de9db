"""`check`: whether an output is what some settings give, where it is not, and why."""
