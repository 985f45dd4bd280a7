"""What every request cost: the model, the store, Prometheus and `top`."""
