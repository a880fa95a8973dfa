"""A workspace's files."""

from computerd.client.link import Link, Route


class Files:
    def __init__(self, link: Link, route: Route) -> None:
        self._link = link
        self._route = route
