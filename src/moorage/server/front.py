from moorage.server.app import create_app as create_front

__all__ = ["create_front"]
