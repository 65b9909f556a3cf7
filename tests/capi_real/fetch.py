"""Gets what the suite needs, while there is still a network."""

from tests.capi_real import image
from tests.support import host, tools

if __name__ == "__main__":
    tools.environment("keystone")
    for name in ("helm", "kubectl"):
        host.program(name)
    for minor in ("1.33", "1.34"):
        image.programs(minor)
