"""From customers to a list: candidates, scores, rules, cutoff, choice and delivery."""
