"""An example of a driver in a package of its own. See docs/guides/writing-a-driver.md."""
