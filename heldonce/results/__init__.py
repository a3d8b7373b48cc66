"""What each command finds, as frozen records, and the object that users get."""
