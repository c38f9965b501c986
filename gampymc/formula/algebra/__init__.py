"""Formulas as Python values, with gammy's names."""
