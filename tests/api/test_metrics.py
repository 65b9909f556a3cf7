from prometheus_client.parser import text_string_to_metric_families


def test_no_caller_chooses_a_label(http):
    def series_after(word):
        for path in (
            "/",
            "/v1/",
            "/v1/clusters/",
            "/ui/",
            "/ui/clusters/",
            "/ui/static/",
            "/armada/",
            "/api/v1.0/test/",
        ):
            http.get(f"{path}{word}")
        http.request(word.upper(), "/v1/clusters")
        families = text_string_to_metric_families(http.get("metrics").raise_for_status().text)
        samples = [item for family in families for item in family.samples if item.name == "moorage_requests_total"]
        return {tuple(item.labels.values()) for item in samples}

    series_after("search")  # The first scrape makes a series of its own.
    first = series_after("report")
    assert ("GET", "/clusters/{cluster}", "404") in first
    assert series_after("purge") == first
