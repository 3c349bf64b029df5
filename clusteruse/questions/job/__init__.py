"""One job: its runs, what they used, what went on around them, and how to say so in a ticket."""
