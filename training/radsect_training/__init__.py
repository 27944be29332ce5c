"""The offline module: trains, scores and exports models. Only training itself needs torch."""
