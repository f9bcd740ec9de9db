"""`translate`: a layer, or the layers of a model, as code for another framework."""
