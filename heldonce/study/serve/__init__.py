"""The model in service: its record, its alias and its incidents."""
