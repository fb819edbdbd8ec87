"""What users give, turned into clean values or refused by name."""
