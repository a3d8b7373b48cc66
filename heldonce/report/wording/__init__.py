"""The sentences and figures that all forms of a result share."""
