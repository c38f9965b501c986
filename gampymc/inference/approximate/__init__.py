"""A cheap approximation of the criterion, its check, and what serves if that rejects it."""
