"""`compare`: a verdict on ready-made predictions, from arrays or from files."""
