"""Each kind of term: what was asked for, and how it places its basis on the data."""
