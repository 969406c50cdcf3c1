"""Who has asked not to be contacted."""
