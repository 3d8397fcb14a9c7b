from browser_fixtures import browser, page  # noqa: F401
