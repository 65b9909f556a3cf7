from moorage.services.audit import record as audit

__all__ = ["audit"]
