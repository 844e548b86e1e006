"""Ratings, similarity judgments and brain data, with their reliability."""
