"""From inputs to logits, features and scores, for tasks and `agls predict` alike."""
