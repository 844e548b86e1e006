"""RDMs, rank correlation, inference, reliability and components, on plain arrays."""
