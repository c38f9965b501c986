"""The PyMC models, and the joint density for NUTS. Most of these modules import PyMC."""
