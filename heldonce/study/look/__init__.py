"""The one look at the holdout."""
