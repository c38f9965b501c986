"""From posterior draws to means, bands and draws at many rows, a block at a time."""
