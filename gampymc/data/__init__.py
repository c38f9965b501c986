"""Tables and arrays in, checked columns out; the `x` expression tree, as data."""
