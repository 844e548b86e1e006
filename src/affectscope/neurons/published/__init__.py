"""The procedures of Li et al. (2023) as they ran them, set beside the valid ones."""
