"""From the Laplace step to posterior draws: the certificate, the methods and the ladder."""
