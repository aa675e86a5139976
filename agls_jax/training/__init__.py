"""Training: ensemble members as one stack, a pytree with the member axis first."""
