"""Users' data: images to train on, and saved predictions to audit."""
