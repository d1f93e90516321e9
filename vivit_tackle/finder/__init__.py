"""Finding the moment of contact: the finder, its training and its search."""
