"""A live scheduler to log lines. Runs from cron, so it imports nothing heavy."""
