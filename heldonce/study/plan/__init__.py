"""Checking the data and the candidates, and freezing the split."""
