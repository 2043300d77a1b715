"""What users hand in, checked and brought to one form."""
