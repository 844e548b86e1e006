"""Typed results and the report's frame. They know no study."""
