"""Scoring the stored models on fresh rows."""
