"""The dispatcher: it plans rounds, shares out workers, and stores what they report."""
