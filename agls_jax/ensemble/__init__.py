"""The stack: ensemble members trained as one pytree with a leading member axis."""
