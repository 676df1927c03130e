"""What each feature adds to the report. Each module has `sections(home, tracker)`."""
