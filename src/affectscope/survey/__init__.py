"""Browser tasks that collect a study's human data."""
