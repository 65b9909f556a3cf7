from moorage.model.heartbeat import HEARTBEAT_INTERVAL, Heartbeat
from moorage.model.quota import Quota

__all__ = ["HEARTBEAT_INTERVAL", "Heartbeat", "Quota"]
