"""What can be done after a commit: recheck, cancel and erase."""
