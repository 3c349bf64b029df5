"""Hiding names and logins. docs/anonymizing.md says what stays in sight."""
