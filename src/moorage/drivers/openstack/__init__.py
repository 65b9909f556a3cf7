"""What the drivers for OpenStack clouds share."""
