"""Nested cross-validation on the development rows."""
