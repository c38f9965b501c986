"""How well a model predicts its own rows, or new ones."""
