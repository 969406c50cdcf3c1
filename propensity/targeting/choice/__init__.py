"""Who gets what, among those whom the rules and the cutoff let through."""
