from pydantic import BaseModel


class HeatSettings(BaseModel):
    """Part of the server's settings."""
