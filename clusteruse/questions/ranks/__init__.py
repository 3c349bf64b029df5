"""What the Ranks page shows, from the results of recipes."""
