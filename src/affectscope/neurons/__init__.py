"""The neuron study of Li et al."""
