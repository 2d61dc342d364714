"""Files to integer-coded graphs, graphs to coloured graphs, and back. No torch."""
