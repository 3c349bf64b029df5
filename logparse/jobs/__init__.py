"""Job accounting: one module for each scheduler's format, and one table for all."""
