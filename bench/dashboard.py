"""What the dashboard's overview costs as the clusters grow in number."""

import re
import tempfile
import time
from pathlib import Path
from statistics import median

import httpx2

from bench.api import moorage

QUERIES = {"first page": "", "last page": "?page=9999", "search": "?q=c7+bench", "no match": "?q=nothing"}
MOST_MILLISECONDS_AT_1000 = 50


def measure(folder: Path, clusters: int) -> dict[str, float]:
    with (
        moorage(folder, clusters) as peer,
        httpx2.Client(base_url=f"http://127.0.0.1:{peer.port}", trust_env=False, timeout=60) as http,
    ):
        http.get("/ui/enter", params=http.post("/ui/tickets", headers=peer.headers).json())
        assert re.search(rf"{clusters:,} clusters · page 1", http.get("/ui").text)

        def milliseconds(query: str) -> float:
            started = time.perf_counter()
            http.get(f"/ui{query}").raise_for_status()
            return 1000 * (time.perf_counter() - started)

        return {name: median(milliseconds(query) for _ in range(40)) for name, query in QUERIES.items()}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        found = {clusters: measure(Path(folder, str(clusters)), clusters) for clusters in (100, 1000, 10_000)}
    for clusters, times in found.items():
        print(f"{clusters:>6} clusters: " + ", ".join(f"{name} {took:.1f} ms" for name, took in times.items()))
    if max(found[1000].values()) > MOST_MILLISECONDS_AT_1000:
        raise SystemExit(f"At 1,000 clusters a page must take under {MOST_MILLISECONDS_AT_1000} ms")


if __name__ == "__main__":
    main()
