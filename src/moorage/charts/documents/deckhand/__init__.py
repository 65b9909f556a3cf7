"""Layering and substitution, by the rules of Airship's Deckhand. docs/sites.md has them."""
