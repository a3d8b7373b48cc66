"""The store, and the ledger that is its authority."""
