from pydantic import BaseModel


class ClusterApiSettings(BaseModel):
    """Part of the server's settings."""
