"""Reading tables from files and databases."""
