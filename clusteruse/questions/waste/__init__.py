"""Who wastes what: the rules, what they find, and who is due a notice."""
