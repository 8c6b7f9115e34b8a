"""What can be proved of a network: it is traced into one graph, on which every bound is computed."""
