"""Detecting notifications while a server runs, and delivering them to the webhook."""
