"""Both formats of a saved model as one kind of graph, from which pieces can be cut."""
