"""Where terms, a family and priors meet: names on one side, the engine's arrays on the other."""
