"""Networks, kernels, training, scoring, metrics and the model file."""
