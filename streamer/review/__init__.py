"""Plays a recording as the same states that a live consumer sends, so that one window shows both."""
