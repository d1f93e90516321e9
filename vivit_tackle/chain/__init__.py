"""The whole chain, finder then classifier, as one model file."""
