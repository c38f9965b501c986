"""Checks of a fitted model: its residuals, its bases, its stated priors and its sampler."""
