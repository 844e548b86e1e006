"""Stages, run folders and executors. They know no study."""
