"""Help for porting a layer: its shapes, the settings behind an output, and its code for another framework."""
