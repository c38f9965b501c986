"""A string formula, from its text to the terms that it asks for. Nothing in it is evaluated."""
