"""Whether a fitted basis is too small, judged from its working residuals."""
