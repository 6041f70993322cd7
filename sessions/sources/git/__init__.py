"""What git and its hosting tools record: in a command and its output, and in a repository."""
