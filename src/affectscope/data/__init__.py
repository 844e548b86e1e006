"""Users' tables and public data sets."""
