"""The studies: tasks that train many settings, and tabulate them in place of storing a model."""
