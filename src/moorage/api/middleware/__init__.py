"""What happens to a request before its route, and to its reply afterwards. api/app.py gives the order."""
