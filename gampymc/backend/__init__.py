"""The PyMC models. Importing one of these modules imports PyMC."""
