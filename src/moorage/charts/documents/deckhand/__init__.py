"""Layering and substitution, by the rules of Airship's Deckhand. docs/guides/sites.md has them."""
