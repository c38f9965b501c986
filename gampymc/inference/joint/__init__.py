"""The joint check: proposals for the coefficients given ρ, and their exact weights."""
