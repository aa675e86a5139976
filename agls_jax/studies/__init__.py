"""The studies: which members to train, and what to tabulate."""
