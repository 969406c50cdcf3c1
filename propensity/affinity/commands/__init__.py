"""The `cf` commands: files of events in, figures or files out."""
