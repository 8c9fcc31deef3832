"""Hashes that fold one block after another into a state, and their HMACs. Each construction supplies a Core."""
