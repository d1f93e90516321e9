"""Training a ViViT on one fold, on one device or many."""
