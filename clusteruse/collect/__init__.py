"""Write logs from a live scheduler or GPU host. Cron runs this, so it imports nothing heavy."""
