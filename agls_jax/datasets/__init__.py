"""Data to train on and to predict: sources, splits and the decode cache."""
