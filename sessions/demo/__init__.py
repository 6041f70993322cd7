"""A made-up multi-agent run, written as real transcripts and read through the real import."""
