"""A live scheduler to logs. Runs from cron, so it imports nothing heavy."""
