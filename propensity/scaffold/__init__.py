"""Writing new specs for the user to edit."""
