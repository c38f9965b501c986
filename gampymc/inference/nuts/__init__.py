"""NUTS, over ρ or on the joint model."""
