"""Help for porting a layer: its shapes, and its code for another framework."""
