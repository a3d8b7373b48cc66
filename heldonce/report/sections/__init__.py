"""Each module turns a part of a result into blocks."""
