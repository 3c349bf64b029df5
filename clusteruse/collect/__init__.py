"""A live scheduler or GPU host to logs. Runs from cron, so it imports nothing heavy."""
