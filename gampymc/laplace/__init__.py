"""The Laplace step, on arrays: the criterion, its derivatives and its modes."""
