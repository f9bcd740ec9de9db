"""Help for porting a layer: `explain` finds its settings, and `translate` writes it for another framework."""
