"""The Laplace step: the criterion, its modes, and the size of each basis."""
