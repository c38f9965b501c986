"""The latent Gaussian model: its design, prior blocks, likelihood and hyperparameters."""
