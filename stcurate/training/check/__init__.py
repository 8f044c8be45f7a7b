"""`train-check`: a small network, trained briefly, tells whether labels belong to their images."""
