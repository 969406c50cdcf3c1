"""What the pipeline hands over: the scores table, a ranked list, or a campaign's files."""
