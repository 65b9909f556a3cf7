"""The built-in identity service: enough of Keystone v3 for clients to log in, and its users."""
