"""The Kinetix experiment of the RTC paper, from nothing to the table."""
