"""What the store does with `anonymize = true`. docs/anonymizing.md says what stays in sight."""
