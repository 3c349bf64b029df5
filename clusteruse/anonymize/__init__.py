"""Hiding names and logins. docs/reference/anonymizing.md says what stays in sight."""
