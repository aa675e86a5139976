"""The analysis behind `agls audit` and a run's page: predictions in, plain data out."""
