"""The model engine: families, packing, attention and lesions."""
